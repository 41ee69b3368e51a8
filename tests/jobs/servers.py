"""A camera on loopback: H.264 in MPEG-TS over HTTP, in real time, behind a password."""

import base64
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
from jobs.standin import ground, paint

PASSWORD = "hunter2-s3cret"


@contextmanager
def camera(*visits):
    """Gives the address. Each connection is served by the next of `visits`, and then refused."""
    visits = list(visits)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            expected = "Basic " + base64.b64encode(f"pilot:{PASSWORD}".encode()).decode()
            if self.headers["Authorization"] != expected:
                self.send_response(401)
                self.send_header("WWW-Authenticate", 'Basic realm="camera"')
                self.end_headers()
            elif not visits:
                self.send_error(503)
            else:
                self.send_response(200)
                self.end_headers()
                with suppress(OSError, av.FFmpegError):  # The viewer left.
                    visits.pop(0)(self.wfile)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://pilot:{PASSWORD}@127.0.0.1:{server.server_port}/live?token={PASSWORD}"
        finally:
            server.shutdown()


def live(count, size=(192, 128), then_stall=0):
    """`count` frames at 30 a second, in which a car's left edge is the frame's number."""

    def send(socket):
        with av.open(socket, "w", "mpegts", {"flush_packets": "1"}) as container:
            options = {"preset": "ultrafast", "tune": "zerolatency", "crf": "12"}
            stream = container.add_stream("h264", rate=30, options=options)
            stream.cctx.width, stream.cctx.height = size
            start = time.monotonic()
            for number in range(count):
                pixels = paint(ground(*size), [(number, 40, number + 30, 56)])
                frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
                frame.pts = number
                container.mux(stream.encode(frame))
                time.sleep(max(start + number / 30 - time.monotonic(), 0))
        time.sleep(then_stall)

    return send
