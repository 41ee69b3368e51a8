// Talking to the server, which holds the one true state.

// Undo belongs to a tab, and outlives a reload.
const tab = (sessionStorage.tab ??= crypto.randomUUID());
let root = "/api/";

export const address = (path) => root + path;

export async function request(path, options) {
  const response = await fetch(address(path), options).catch(() => {
    throw new Error("Skysift is not answering. Start `skysift review` again, and go on here.");
  });
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({ error: response.statusText }));
  throw new Error(error);
}

export const get = async (path) => (await request(path)).json();

export async function post(path, content = {}) {
  const headers = { "Content-Type": "application/json" };
  const body = JSON.stringify({ tab, ...content });
  return (await request(path, { method: "POST", headers, body })).json();
}

export async function openRun() {
  const run = await get("run");
  root += `${run.edition}/`;
  return run;
}

/** Start slow work, and tell `report` how far it is until it gives its result. */
export async function runTask(path, content, report) {
  const { task } = await post(path, content);
  for (;;) {
    const status = await get(`tasks/${task}`);
    if (status.error) throw new Error(status.error);
    if (status.result) return status.result;
    report(status);
    await new Promise((resolve) => setTimeout(resolve, 150));
  }
}

export const named = (boxes) => boxes.map((box) => [box.picture, box.id]);

export function cropAddress({ picture, box: [x1, y1, x2, y2] }) {
  return address(`pictures/${picture}/crop?${new URLSearchParams({ x1, y1, x2, y2 })}`);
}
