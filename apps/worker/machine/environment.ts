import { constants, existsSync } from 'node:fs';
import { access } from 'node:fs/promises';
import { homedir } from 'node:os';
import { isAbsolute } from 'node:path';
import getPort from 'get-port';
import { INSTALLATIONS, SEARCH_PATHS } from '#client';
import { type ByteCall, LIMITS, type WorkerByteName } from '#contracts';
import type { Launch } from '../core/index.js';
import { canWrite } from './permissions.js';
import type { Secrets } from './secrets.js';
import type { TaskUser } from './task-user.js';

const KEPT = /^(PATH|HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_\w+|TZ|LD_LIBRARY_PATH)$/;
const DEFAULT_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

/** Of an exported environment, these describe the submitter's machine, account or login, and would mislead a task. */
const MACHINE_BOUND = new RegExp(
  `^(${[
    'BERTH_.*|LOCAL_BERTH_CLUSTER|PET_.*|(CUDA|NVIDIA|ROCR|HIP)_VISIBLE_DEVICES',
    'HOSTNAME|HOST|USER|LOGNAME|MAIL|PWD|OLDPWD|SHLVL|_',
    'SSH_(AUTH_SOCK|AGENT_PID|CLIENT|CONNECTION|TTY)|TMUX|TMUX_PANE|STY|COLUMNS|LINES',
    'DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|DBUS_SESSION_BUS_ADDRESS|XDG_SESSION_.*',
  ].join('|')})$`,
  's',
);
/** These are kept only where the task can write to that folder. */
const WRITTEN_FOLDERS = ['HOME', 'TMPDIR', 'TMP', 'TEMP', 'XDG_RUNTIME_DIR'];
/** These name files of the submitter's machine, which an image lacks. */
const FILE_BOUND = new RegExp(
  `^(${[
    ...[...SEARCH_PATHS, ...INSTALLATIONS, ...WRITTEN_FOLDERS],
    'SHELL|LANG|LANGUAGE|LC_.*|LD_.*|XDG_.*|_?CONDA_.*|BASH_ENV|BASH_FUNC_.*|SSL_CERT_(FILE|DIR)',
  ].join('|')})$`,
  's',
);
/** These libraries obey OMP_NUM_THREADS only while their own variable is not set. */
const OPENMP_FOLLOWERS = ['MKL_NUM_THREADS', 'OPENBLAS_NUM_THREADS', 'NUMEXPR_NUM_THREADS'];

type Variables = Record<string, string>;

/** The submitter's whole environment, if the job carries it. It is stored as `env -0` prints it. */
export async function fetchExported(
  bytes: ByteCall<WorkerByteName>,
  { attempt, environment }: Launch,
  signal: AbortSignal,
): Promise<Variables | undefined> {
  if (environment === undefined) return undefined;
  const parts: Uint8Array[] = [];
  for (let partCount = 1; parts.length < partCount;) {
    const input = { attempt, kind: 'environment', part: parts.length } as const;
    const { result, body } = await bytes('file.read', input, { signal });
    partCount = Math.ceil(result.totalBytes / LIMITS.blobBytes);
    parts.push(body);
  }
  const entries = Buffer.concat(parts).toString().split('\0').filter(Boolean);
  return Object.fromEntries(
    entries.map((entry, index) => {
      const at = entry.indexOf('=');
      if (at < 1) throw new Error(`entry ${index + 1} of the exported environment is not NAME=VALUE`);
      return [entry.slice(0, at), entry.slice(at + 1)];
    }),
  );
}

async function canWriteTo(folder: string, user: TaskUser | undefined): Promise<boolean> {
  if (!isAbsolute(folder)) return false;
  try {
    await access(`${folder}/`, user ? constants.F_OK : constants.W_OK);
    return !user || canWrite(user, folder);
  } catch {
    return false;
  }
}

async function usableHere(exported: Variables, user: TaskUser | undefined): Promise<Variables> {
  const usable: [string, string][] = [];
  for (const [name, value] of Object.entries(exported)) {
    if (MACHINE_BOUND.test(name)) continue;
    if (!WRITTEN_FOLDERS.includes(name) || (await canWriteTo(value, user))) usable.push([name, value]);
  }
  return Object.fromEntries(usable);
}

/** The submitter's variables over the node's, except that search paths are joined. */
function overlay(node: Variables, submitter: Variables): Variables {
  const joined = { ...node, ...submitter };
  for (const name of SEARCH_PATHS.filter((each) => each in submitter)) {
    // An empty list must add no empty entry, which would stand for the current folder.
    const folders = [submitter[name], node[name]].flatMap((list) => (list ? list.split(':') : []));
    joined[name] = [...new Set(folders)].join(':');
  }
  return joined;
}

const without = (variables: Variables, names: RegExp): Variables =>
  Object.fromEntries(Object.entries(variables).filter(([name]) => !names.test(name)));

/** What is known of a task only once it is about to start. */
export interface TaskPlace {
  user: TaskUser | undefined;
  cwd: string;
  /** The attempt's temporary folder, as it sees it. */
  temporary: string;
  exported?: Variables;
  /** Those of its image, if it has one. */
  imageEnv?: Variables;
  port?: number;
}

export interface EnvironmentSettings {
  secrets: Secrets;
  /** More of the worker's variables that tasks get. */
  passEnv: string[];
}

/** What a task sees. Of the worker's own variables it gets a fixed few, and never the rest. */
export class TaskEnvironment {
  private readonly base: Record<string, string> = { PATH: DEFAULT_PATH, HOME: homedir() };

  constructor(private readonly settings: EnvironmentSettings) {
    for (const [name, value] of Object.entries(process.env))
      if (value !== undefined && (KEPT.test(name) || settings.passEnv.includes(name)))
        this.base[name] = value;
  }

  homeOf(user: TaskUser | undefined): string {
    return user?.home ?? this.base.HOME ?? homedir();
  }

  /** Where a task starts if its job names no folder. */
  defaultCwd(user: TaskUser | undefined): string {
    const home = this.homeOf(user);
    return existsSync(home) ? home : '/';
  }

  /**
   * Each source overrides those before it: Berth's defaults, the worker, the exported environment, the image,
   * the toolchain, `env`, secrets, and Berth's fixed variables. Rejects if a secret cannot be had.
   */
  async of(launch: Launch, place: TaskPlace): Promise<Variables> {
    const { user, cwd, temporary, exported, imageEnv, port } = place;
    const { toolchain, env, secrets = [], project, fixedEnv } = launch;
    const identity = user && { HOME: user.home, USER: user.name, LOGNAME: user.name };
    const carried = exported ? await usableHere(exported, user) : {};
    const chosen = {
      ...(imageEnv
        ? overlay({ ...this.baseInImage(), ...without(carried, FILE_BOUND), ...imageEnv }, toolchain ?? {})
        : overlay({ ...this.base, ...identity, TMPDIR: temporary }, { ...carried, ...toolchain })),
      ...env,
      ...Object.fromEntries(
        secrets.map((name) => [name, this.settings.secrets.variable(project, name, user)]),
      ),
    };
    return {
      ...(await this.defaults(launch, chosen)),
      ...chosen,
      PWD: cwd,
      ...(port !== undefined && { BERTH_TASK_PORT: String(port) }),
      ...fixedEnv,
    };
  }

  /** The task's first process adds the HOME of the image's user, and the true PWD. */
  private baseInImage(): Variables {
    const passed = Object.entries(this.base).filter(([name]) => this.settings.passEnv.includes(name));
    return { PATH: DEFAULT_PATH, TMPDIR: '/tmp', ...Object.fromEntries(passed) };
  }

  private async defaults({ defaultEnv, command }: Launch, chosen: Variables): Promise<Variables> {
    const setsOpenMp =
      'OMP_NUM_THREADS' in chosen || command.some((word) => word.includes('OMP_NUM_THREADS='));
    const defaults = Object.fromEntries(
      Object.entries(defaultEnv ?? {}).filter(([name]) => !(setsOpenMp && OPENMP_FOLLOWERS.includes(name))),
    );
    // Left to itself, every torchrun on a node listens on port 29500.
    if ('PET_NPROC_PER_NODE' in defaults) defaults.PET_MASTER_PORT = String(await getPort());
    return defaults;
  }
}
