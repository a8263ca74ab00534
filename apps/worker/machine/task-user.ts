import { spawnSync } from 'node:child_process';
import { realpathSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { BerthError } from '#contracts';
import { callThroughPerl } from './perl.js';

/** Who tasks run as, when that is not who the worker runs as. */
export interface TaskUser {
  name: string;
  uid: number;
  gid: number;
  groups: number[];
  home: string;
}

export interface TaskUsers {
  all: TaskUser[];
  /** Undefined when the project's tasks run as the worker does. */
  of(project: string): TaskUser | undefined;
}

export function resolveTaskUsers(
  typed: string | undefined,
  byProject: Record<string, string>,
  perl: string,
): TaskUsers {
  if (typed === undefined && process.getuid?.() === 0)
    throw new BerthError(
      'invalid',
      '--user: is required when the worker runs as root; name an unprivileged user for tasks, or say "--user root"',
    );
  const usual = typed === undefined ? undefined : lookUp('--user', typed, perl);
  const special = new Map(
    Object.entries(byProject).map(([project, user]) => [project, lookUp('--project-user', user, perl)]),
  );
  return {
    all: [usual, ...special.values()].filter((user) => user !== undefined),
    of: (project) => (special.has(project) ? special.get(project) : usual),
  };
}

function lookUp(flag: string, typed: string, perl: string): TaskUser | undefined {
  const own = process.getuid?.();
  const found = callThroughPerl(perl, ['user', typed]);
  if (found.status !== 0)
    throw new BerthError('invalid', `${flag}: no user is named ${JSON.stringify(typed)}`);
  const [name = '', uid, gid, home = '/'] = found.stdout.split('\0');
  if (Number(uid) === own) return undefined;
  if (own !== 0)
    throw new BerthError('invalid', `${flag}: only a worker that runs as root can run tasks as another user`);
  const groups = spawnSync('id', ['-G', name], { encoding: 'utf8' }).stdout?.match(/\d+/g) ?? [gid];
  return { name, uid: Number(uid), gid: Number(gid), groups: groups.map(Number), home };
}

/** By owner and mode bits, which is all that Berth's own files rely on. An owner can change the mode. */
function permits(user: TaskUser, path: string, bit: number): boolean {
  const { uid, gid, mode } = statSync(path);
  return uid === user.uid || !!(mode & (gid === user.gid || user.groups.includes(gid) ? bit << 3 : bit));
}

export function canEnter(user: TaskUser, folder: string): boolean {
  const path = realpathSync(folder);
  return permits(user, path, 1) && (path === '/' || canEnter(user, dirname(path)));
}

export function canRead(user: TaskUser, file: string): boolean {
  return permits(user, file, 4) && canEnter(user, dirname(realpathSync(file)));
}
