"""`skysift demo`."""

from pathlib import Path

from skysift.cli.terminal import stages


def demo(*, out: Path = Path("skysift-demo"), model: str = "auto") -> None:
    """Render a small synthetic flight, find its cars, and put each on the map once.

    Parameters
    ----------
    out
        The folder for the flight and the results.
    model
        A model's name, hub id, checkpoint file or folder.
    """
    from skysift.demo.run import run_demo

    with stages() as report:
        result = run_demo(out, model=model, progress=report)
    summary = result.summary
    print(f"A synthetic flight, rendered just now: {result.photos} photos of {result.cars} cars.")
    print(f"{summary.counts['car']} boxes became {len(summary.located.objects)} points on the map.")
    if len(result.errors):
        print(
            f"{len(result.errors)} of the {result.cars} cars have a point, on average "
            f"{result.errors.mean():.2f} m from the truth. Stray points: {result.strays}."
        )
    print(f"Pictures: {summary.folder / 'drawn'}\nMap: {summary.folder / 'objects.geojson'}")
