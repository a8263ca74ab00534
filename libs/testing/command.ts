import { spawn, type ChildProcessWithoutNullStreams } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import type { Account } from '#servers';

export const REPOSITORY = fileURLToPath(new URL('../../../', import.meta.url));
export const BERTH = `${REPOSITORY}libs/testing/bin/berth`;

export interface CommandOptions extends Partial<Account> {
  /** On top of this process's environment, less its BERTH_* variables. */
  env?: Record<string, string | undefined>;
  cwd?: string;
  input?: string;
}

export interface Outcome {
  /** Null when a signal ended it. */
  code: number | null;
  stdout: string;
  stderr: string;
}

/** A command under way. Its output can be read as it comes. */
export class RunningCommand {
  readonly child: ChildProcessWithoutNullStreams;
  readonly done: Promise<Outcome>;
  stdout = '';
  stderr = '';

  constructor(
    readonly argv: [string, ...string[]],
    { env, input, ...options }: CommandOptions = {},
  ) {
    const inherited = Object.entries(process.env).filter(([name]) => !/^BERTH_(?!CACHE_DIR)/.test(name));
    this.child = spawn(argv[0], argv.slice(1), {
      ...options,
      env: { ...Object.fromEntries(inherited), ...env },
    });
    this.child.stdin.on('error', () => undefined).end(input);
    for (const stream of ['stdout', 'stderr'] as const)
      this.child[stream].setEncoding('utf8').on('data', (text: string) => (this[stream] += text));
    this.done = once(this.child, 'close').then(([code]) => ({
      code: code as number | null,
      stdout: this.stdout,
      stderr: this.stderr,
    }));
  }

  /** Its standard output. Throws unless it exits with 0. */
  async output(): Promise<string> {
    const { code, stdout, stderr } = await this.done;
    if (code !== 0) throw new Error(`${this.argv.join(' ')} exited with ${code}:\n${stdout}${stderr}`);
    return stdout;
  }
}
