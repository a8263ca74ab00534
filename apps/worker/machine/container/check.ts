// Whether containers work depends on the kernel, its settings, the worker's file system and bubblewrap's patches. So a
// starting worker simply makes one, by the code that tasks use.
import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { MAX_IMAGE_PROBLEM_LENGTH } from '#contracts';
import { askPerl } from '../perl.js';
import type { TaskUser } from '../task-user.js';
import type { Layers } from './layers.js';

const CAUSE_LENGTH = 200;
/** What to do about a failure, by the program that it starts with. */
const ADVICE: [RegExp, string][] = [
  [
    /^unshare:/,
    'allow user namespaces to all users: see the sysctls user.max_user_namespaces and, on Ubuntu, kernel.apparmor_restrict_unprivileged_userns',
  ],
  [/^mount:/, 'overlays need Linux 5.11, and a --dir on a local file system such as ext4 or XFS'],
  [/^(cannot run unshare|sh:.* mount:)/, 'install util-linux and mount'],
  [/^cannot make \//, "let the tasks' user enter --dir and the folders above it, and keep room there"],
];

export interface CheckParts {
  perl: string;
  bwrap: string | undefined;
  layers: Layers;
  /** Any that tasks run as. */
  user: TaskUser | undefined;
}

/** Before 0.12 it would follow an image's links out of the image, unless its distribution has mended that. */
async function adviceOnVersion(bwrap: string): Promise<string | undefined> {
  const { stdout } = await promisify(execFile)(bwrap, ['--version']).catch(() => ({ stdout: '' }));
  const [version] = /(?<= )0\.(?:\d|1[01])\.\d+/.exec(stdout) ?? [];
  return version && `its bubblewrap is ${version}; install 0.12 or later`;
}

async function causeOfFailure(
  { perl, layers, user }: CheckParts,
  bwrap: string,
): Promise<string | undefined> {
  // No attempt has such a name.
  const name = `check ${process.pid}`;
  try {
    const ids = user ? [user.uid, user.gid, ...user.groups].map(String) : [];
    return await askPerl(perl, ['containerObstacle', bwrap, layers.make(name, user), ...ids]);
  } catch (error) {
    return (error as Error).message;
  } finally {
    layers.discard(name);
  }
}

/** Why no task can enter an image here, and what to do about that. Never rejects. */
export async function containerProblem(parts: CheckParts): Promise<string | undefined> {
  const { bwrap } = parts;
  if (process.platform !== 'linux') return 'they need Linux';
  if (bwrap === undefined) return 'bwrap is not on its PATH; install bubblewrap 0.12 or later';
  const cause = await causeOfFailure(parts, bwrap);
  if (cause === undefined) return undefined;
  const advice = ADVICE.find(([pattern]) => pattern.test(cause))?.[1];
  const failure = `it cannot make a container (${cause.slice(0, CAUSE_LENGTH)})`;
  if (advice) return `${failure}; ${advice}`.slice(0, MAX_IMAGE_PROBLEM_LENGTH);
  return (await adviceOnVersion(bwrap)) ?? failure;
}
