import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { LOOPBACK } from '#servers';

/** Passes connections on to a loopback port, and can cut or stall them. */
export class TcpProxy {
  private readonly server = createServer({ noDelay: true }, (socket) => this.accept(socket));
  /** Each socket, and the one that its bytes go to. */
  private readonly flows = new Map<Socket, Socket>();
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
    this.carry(far, near);
  }

  private carry(from: Socket, to: Socket): void {
    this.flows.set(from, to);
    from.on('error', () => undefined);
    from.on('close', () => {
      this.flows.delete(from);
      to.destroySoon();
    });
    if (this.state === 'passing') from.pipe(to);
  }
}
