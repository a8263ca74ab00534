import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { Writable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { LOOPBACK } from '#servers';

/** Passes connections on to a loopback port, and can cut, stall or delay them. */
export class TcpProxy {
  /** How late the target's bytes arrive. */
  delayMs = 0;
  /** Bytes from the target that match are lost, and their connection with them. */
  lose: RegExp | undefined;
  losses = 0;
  private readonly server = createServer({ noDelay: true }, (socket) => this.accept(socket));
  /** Each socket, and where its bytes go. */
  private readonly flows = new Map<Socket, Writable>();
  private state: 'passing' | 'stalled' | 'cut' = 'passing';

  static async open(targetPort?: number): Promise<TcpProxy> {
    const proxy = new TcpProxy(targetPort);
    await once(proxy.server.listen(0, LOOPBACK), 'listening');
    return proxy;
  }

  private constructor(public targetPort: number | undefined) {}

  get port(): number {
    return (this.server.address() as AddressInfo).port;
  }

  /** Takes the URL's port as its target, and gives the URL to use in its place. */
  inPlaceOf(url: string): string {
    this.targetPort = Number(new URL(url).port);
    return url.replace(`:${this.targetPort}`, `:${this.port}`);
  }

  /** Resets every connection, and each new one until `heal`. */
  cut(): void {
    this.state = 'cut';
    for (const socket of this.flows.keys()) socket.destroy();
  }

  /** Connections stay open, and carry nothing. What was sent meanwhile arrives after `heal`. */
  stall(): void {
    this.state = 'stalled';
    for (const [from, to] of this.flows) from.unpipe(to).pause();
  }

  heal(): void {
    if (this.state === 'stalled') for (const [from, to] of this.flows) from.pipe(to);
    this.state = 'passing';
  }

  close(): void {
    this.cut();
    this.server.close();
  }

  private accept(near: Socket): void {
    if (this.state === 'cut' || this.targetPort === undefined) return void near.destroy();
    const far = connect({ host: LOOPBACK, port: this.targetPort, noDelay: true });
    this.carry(near, far);
    this.carry(far, near, this.wayBack(near));
  }

  private wayBack(near: Socket): Writable {
    let delivered: Promise<unknown> = Promise.resolve();
    return new Writable({
      write: (chunk: Buffer, _encoding, taken) => {
        if (this.lose?.test(chunk.toString())) {
          this.losses++;
          near.destroy();
        } else if (this.delayMs > 0) {
          delivered = Promise.all([delivered, sleep(this.delayMs)]).then(() => near.write(chunk));
        } else return void delivered.then(() => near.write(chunk, () => taken()));
        taken();
      },
      final: () => void delivered.then(() => near.destroySoon()),
    });
  }

  private carry(from: Socket, to: Socket, way: Writable = to): void {
    this.flows.set(from, way);
    from.on('error', () => undefined);
    from.on('close', () => {
      this.flows.delete(from);
      if (way === to) to.destroySoon();
      else way.end();
    });
    if (this.state === 'passing') from.pipe(way);
  }
}
