// The console's websocket. Each message is a length, a status as JSON, and perhaps a JPEG.

const RETRY_MS = 1500;
const [REPLACED, REFUSED] = [4001, 4004];

export class Link {
  #socket = null;
  #shown = Promise.resolve();

  /** `onLost` gets the cause, and whether it will take the person's word to connect again. */
  constructor(path, { onUpdate, onLost }) {
    Object.assign(this, { path, onUpdate, onLost });
  }

  open(query = "") {
    const socket = (this.#socket = new WebSocket(`${location.origin.replace("http", "ws")}${this.path}${query}`));
    socket.binaryType = "arraybuffer";
    socket.onmessage = ({ data }) => (this.#shown = this.#shown.then(() => this.#show(socket, data)).catch(reportError));
    socket.onclose = ({ code, reason }) => {
      if (code === REPLACED) return this.onLost("This console is open in another tab, with nothing lost.", true);
      if (code === REFUSED) return this.onLost(reason, true);
      this.onLost("Disconnected. The simulation is paused, a robot goes to damping, and the episode is kept. If the server has stopped, it says what became of the episode once it is back.", false);
      setTimeout(() => this.open(), RETRY_MS);
    };
  }

  send(command) {
    if (this.#socket?.readyState === WebSocket.OPEN) this.#socket.send(JSON.stringify(command));
  }

  async #show(socket, data) {
    const end = 4 + new DataView(data).getUint32(0);
    const status = JSON.parse(new TextDecoder().decode(data.slice(4, end)));
    const picture = end < data.byteLength ? await createImageBitmap(new Blob([data.slice(end)])) : null;
    if (socket.readyState !== WebSocket.OPEN) return;
    this.onUpdate(status, picture);
    this.send({ do: "seen" });
  }
}
