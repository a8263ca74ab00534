import { spawn } from 'node:child_process';
import { Socket } from 'node:net';
import { z } from 'zod';
import { identify, type ProcessIdentity } from '../processes.js';
import type { TaskUser } from '../task-user.js';
import { SYSCALLS } from '../syscalls.js';
import { KEEPER_SCRIPT } from './script.js';

export const keeperResult = z.discriminatedUnion('kind', [
  z.object({
    kind: z.literal('failed'),
    step: z.enum(['fork', 'cgroup', 'user', 'folder', 'program']),
    errno: z.int(),
  }),
  z.object({
    kind: z.literal('ended'),
    /** As wait(2) gives it. */
    status: z.int(),
    cpuMs: z.int(),
    peakKib: z.int(),
    outputBytes: z.int(),
    unstoredBytes: z.int(),
    /** The keeper killed the task, for want of a worker or because it was itself told to go. */
    abandoned: z.boolean(),
  }),
]);
export type KeeperResult = z.infer<typeof keeperResult>;
export type KeeperReply =
  KeeperResult | { kind: 'started'; pid: number } | { kind: 'output' } | { kind: 'gone' };

export interface KeeperSettings {
  perl: string;
  lockFile: string;
  /** How long tasks go on without a worker. */
  orphanMs: number;
}

export interface KeeperRequest {
  /** The path of the attempt's spool files, less their extensions. */
  prefix: string;
  cgroup?: string;
  user?: TaskUser;
  cwd: string;
  command: string[];
  env: Record<string, string>;
}

/** The worker's end of one keeper process. */
export class Keeper {
  readonly identity: ProcessIdentity | undefined;
  alive = true;
  runs = 0;
  private readonly closed: Promise<void>;
  private readonly socket: Socket;
  private listener: ((reply: KeeperReply) => void) | undefined;
  private partial = '';
  private env: Record<string, string> = {};

  /** Throws if the process cannot be made. */
  constructor({ perl, lockFile, orphanMs }: KeeperSettings) {
    const settings = [lockFile, orphanMs / 1000, SYSCALLS?.prctl ?? 0, SYSCALLS?.wait4 ?? 0];
    const child = spawn(perl, ['-e', KEEPER_SCRIPT, ...settings.map(String)], {
      cwd: '/',
      env: {},
      // Ctrl-C in the worker's terminal is for the worker alone.
      detached: true,
      stdio: ['ignore', 'ignore', 'ignore', 'pipe'],
    }).on('error', () => undefined);
    const socket = child.pid === undefined ? undefined : child.stdio[3];
    if (child.pid === undefined || !(socket instanceof Socket)) throw new Error(`cannot run ${perl}`);
    this.identity = identify(child.pid);
    this.socket = socket.setEncoding('latin1');
    socket.on('data', (text: string) => this.receive(text));
    socket.on('error', () => undefined);
    this.closed = new Promise((resolve) => child.on('close', () => resolve()));
    child.on('close', () => {
      this.alive = false;
      this.listener?.({ kind: 'gone' });
    });
  }

  run(
    { prefix, cgroup = '', user, cwd, command, env }: KeeperRequest,
    listener: (reply: KeeperReply) => void,
  ): void {
    this.listener = listener;
    this.runs++;
    const identity = user ? [user.uid, [user.gid, ...user.groups].join(' ')] : ['', ''];
    const fields = [prefix, cgroup, ...identity, cwd, command.length, ...command, ...this.changesTo(env)];
    const request = Buffer.from(`size${fields.join('\0')}`);
    request.writeUInt32BE(request.length - 4);
    this.socket.write(request);
  }

  retire(): Promise<void> {
    this.socket.end(Buffer.alloc(4));
    return this.closed;
  }

  /** The keeper's own environment is the task's. `NAME=value` sets a variable, and `NAME` removes one. */
  private changesTo(env: Record<string, string>): string[] {
    const changes = Object.keys(this.env).filter((name) => !Object.hasOwn(env, name));
    for (const [name, value] of Object.entries(env))
      if (this.env[name] !== value) changes.push(`${name}=${value}`);
    this.env = env;
    return changes;
  }

  private receive(text: string): void {
    const lines = (this.partial + text).split('\n');
    this.partial = lines.pop() ?? '';
    for (const line of lines) {
      const reply = JSON.parse(line) as KeeperReply;
      const { listener } = this;
      if (reply.kind === 'ended' || reply.kind === 'failed') this.listener = undefined;
      if (reply.kind === 'ended' && reply.abandoned) this.alive = false;
      listener?.(reply);
    }
  }
}
