import { spawn, spawnSync, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { userInfo } from 'node:os';
import { RunningCommand } from '#testing';

type Argv = [string, ...string[]];

const { uid, gid } = userInfo();
export const isRoot = uid === 0;

/** An ordinary user makes networks as the root of a user namespace, and is itself again to run a program. */
const OWN_USERS = isRoot ? [] : ['--user', '--map-root-user'];
const AS_MYSELF = isRoot ? [] : ['unshare', `--map-user=${uid}`, `--map-group=${gid}`];
const ENV = { ...process.env, PATH: `${process.env.PATH}:/usr/sbin:/sbin` };

function enter({ pid }: ChildProcess): Argv {
  return ['nsenter', `--target=${pid}`, '--net', ...(isRoot ? [] : ['--user', '--preserve-credentials'])];
}

/** Why this machine cannot make the network, if it cannot. */
export function networkObstacle(): string | undefined {
  const trial = `ip link add switch type bridge && ip link add eth0 type veth && nsenter --version && ${AS_MYSELF.join(' ')} true`;
  const { status, stderr, error } = spawnSync('unshare', [...OWN_USERS, '--net', 'sh', '-c', trial], {
    env: ENV,
  });
  return status === 0 ? undefined : (error?.message ?? stderr.toString().trim());
}

/** Hosts on one switch. Every interface, the switch too, is in a namespace that ends with this process. */
export class Network {
  private readonly holders: ChildProcess[] = [];
  private readonly hosts = new Map<string, ChildProcess>();

  /** Takes each host's address, by its name. */
  async connect(addresses: Record<string, string>): Promise<void> {
    const hub = await this.hold(['unshare', ...OWN_USERS, '--net']);
    await this.ip(hub, ['link add switch type bridge', 'link set switch up']);
    for (const [name, address] of Object.entries(addresses)) {
      const host = await this.hold([...enter(hub), 'unshare', '--net']);
      this.hosts.set(name, host);
      await this.ip(hub, [
        `link add ${name} type veth peer name eth0 netns ${host.pid}`,
        `link set ${name} master switch up`,
      ]);
      await this.ip(host, [`address add ${address}/24 dev eth0`, 'link set eth0 up', 'link set lo up']);
    }
  }

  /** What to put before a command to run it on a host. Only root can name another account. */
  on(name: string, account?: { uid: number; gid: number }): Argv {
    const host = this.hosts.get(name);
    if (!host) throw new Error(`no host is named ${name}`);
    const become = account ? [`--setuid=${account.uid}`, `--setgid=${account.gid}`] : AS_MYSELF;
    return [...enter(host), ...become];
  }

  close(): void {
    for (const holder of this.holders) holder.stdin?.end();
  }

  /** The echo comes only once the namespace is there, so nothing is ever set up in the one outside. */
  private async hold([program, ...args]: Argv): Promise<ChildProcess> {
    const holder = spawn(program, [...args, 'cat'], { stdio: ['pipe', 'pipe', 'inherit'] });
    this.holders.push(holder);
    holder.stdin.write('\n');
    await once(holder.stdout, 'data');
    return holder;
  }

  private async ip(host: ChildProcess, commands: string[]): Promise<void> {
    await new RunningCommand([...enter(host), 'ip', '-batch', '-'], {
      env: ENV,
      input: `${commands.join('\n')}\n`,
    }).output();
  }
}
