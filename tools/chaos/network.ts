import { LOOPBACK, type Program } from '#servers';
import { TcpProxy } from '#testing';

/** More than the pairs of a process and a server that it dials. */
const ROUTES = 56;
const ADDRESS = new RegExp(`(?<=${LOOPBACK.replaceAll('.', '\\.')}:)\\d+`, 'g');

/** A proxy for each process and each server that it dials, so that any one link can fail alone. */
export class Network {
  private readonly routes = new Map<string, TcpProxy[]>();

  /** Opened beforehand, since a program is adjusted in one go. */
  static async open(): Promise<Network> {
    return new Network(await Promise.all(Array.from({ length: ROUTES }, () => TcpProxy.open())));
  }

  private constructor(private readonly proxies: TcpProxy[]) {}

  adjust(program: Program): Program {
    const { name, args, env = {} } = program;
    const routed = ['BERTH_DATABASE_URL', 'BERTH_NATS_URL'].flatMap((setting) => {
      const urls = env[setting];
      return urls ? [[setting, this.route(name, urls)] as const] : [];
    });
    return {
      ...program,
      args: args.map((arg, index) => (args[index - 1] === '--join' ? this.route(name, arg) : arg)),
      env: { ...env, ...Object.fromEntries(routed) },
    };
  }

  /** The same addresses, by way of proxies that are this dialler's own. */
  route(dialler: string, urls: string): string {
    const own = this.routes.get(dialler) ?? [];
    this.routes.set(dialler, own);
    return urls.replace(ADDRESS, (port) => {
      const known = own.find(({ targetPort }) => targetPort === Number(port));
      const proxy = known ?? this.proxies.find(({ targetPort }) => targetPort === undefined);
      if (!proxy) throw new Error(`more than ${ROUTES} routes are needed`);
      if (!known) own.push(Object.assign(proxy, { targetPort: Number(port) }));
      return String(proxy.port);
    });
  }

  linksOf(dialler: string, ports: number[]): TcpProxy[] {
    return (this.routes.get(dialler) ?? []).filter(({ targetPort = 0 }) => ports.includes(targetPort));
  }

  close(): void {
    for (const proxy of this.proxies) proxy.close();
  }
}
