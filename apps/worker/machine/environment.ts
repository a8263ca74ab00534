import { existsSync, readFileSync, statSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { LIMITS } from '#contracts';
import type { Launch } from '../core/index.js';
import { canRead, type TaskUser, type TaskUsers } from './task-user.js';

const KEPT = /^(PATH|HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_\w+|TZ|TMPDIR|LD_LIBRARY_PATH)$/;
const DEFAULT_PATH = '/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin';

export interface EnvironmentSettings {
  /** Holds `<project>/<NAME>`. */
  secretsDir: string;
  /** More of the worker's variables that tasks get. */
  passEnv: string[];
  users: TaskUsers;
}

/** What a task sees. Of the worker's own variables it gets a fixed few, and never the rest. */
export class TaskEnvironment {
  private readonly base: Record<string, string> = { PATH: DEFAULT_PATH, HOME: homedir() };

  constructor(private readonly settings: EnvironmentSettings) {
    for (const [name, value] of Object.entries(process.env))
      if (value !== undefined && (KEPT.test(name) || settings.passEnv.includes(name)))
        this.base[name] = value;
  }

  /** Where a task starts if its job names no folder. */
  defaultCwd(user: TaskUser | undefined): string {
    const home = user?.home ?? this.base.HOME ?? '/';
    return existsSync(home) ? home : '/';
  }

  /** Throws if a secret cannot be had. */
  of(
    { env, secrets = [], project, fixedEnv }: Launch,
    user: TaskUser | undefined,
    cwd: string,
  ): Record<string, string> {
    const resolved = Object.fromEntries(secrets.map((name) => [name, this.secret(project, name)]));
    const identity = user && { HOME: user.home, USER: user.name, LOGNAME: user.name };
    return { ...this.base, ...identity, ...env, ...resolved, PWD: cwd, ...fixedEnv };
  }

  private secret(project: string, name: string): string {
    const { secretsDir, users } = this.settings;
    const refuse = (cause: string): Error => new Error(`secret ${name} of project ${project} ${cause}`);
    if (!/^[\w-]+\/\w+$/.test(`${project}/${name}`)) throw refuse('has an invalid name');
    const path = join(secretsDir, project, name);
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats?.isFile()) throw refuse(`is not on this node: there is no file ${path}`);
    if (stats.size + name.length >= LIMITS.argumentBytes) throw refuse('is too long for a variable');
    const reader = users.all.find((user) => canRead(user, path));
    if (reader)
      throw refuse(`can be read by every task of ${reader.name}; give ${path} to root with mode 600`);
    // An editor's byte order mark and last line end are not part of the value.
    const value = new TextDecoder().decode(readFileSync(path)).replace(/\r?\n$/, '');
    if (value.includes('\0')) throw refuse('contains a NUL character');
    return value;
  }
}
