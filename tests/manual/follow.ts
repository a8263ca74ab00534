/**
 * Follows a page of the manual as its reader would: each `sh` block runs as it is written, in the page's order.
 *
 * To add a page, call `follow` in the test file of its path through the manual, with the page's name written out:
 *
 *     const cluster = await sharedCluster();        // or `ownSandbox()`, for a page that runs `berth up` itself
 *     it('docs/jobs.md', () =>
 *       follow('docs/jobs.md', cluster, {
 *         blocks: {
 *           'berth logs': prints('hello', /took \d+s/),
 *           'docker compose up': notRun('CI has no Docker engine'),
 *           'systemctl enable': notRun('tests/multi-host starts these units'),
 *           'berth events --follow': async (block) => {
 *             const events = block.start();
 *             await until(() => events.stdout.includes('job.ended'));
 *             await block.interrupt();
 *           },
 *         },
 *       }));
 *
 * - A key of `blocks` is a piece of text that exactly one `sh` block has. A block with no entry only has to succeed.
 * - Every command must exit with 0, in a pipe too, unless the comment on its line says `exits with N`.
 * - The blocks of a page share their variables, functions and working directory, as in one shell. They begin in a
 *   folder of their own that looks like the top of a checkout, with `berth` on the PATH and an empty HOME.
 * - A block in another language that begins with a comment such as `# job.yaml` (in a `bash` script, after the `#!`
 *   line) is written to that file when the reader comes to it. A file with an absolute name is not written.
 * - Output belongs in `text` blocks. A `console` block, or one with no language, fails, since nothing would run it.
 */
import { cpSync, mkdirSync, mkdtempSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, isAbsolute, join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { cacheFolder } from '#servers';
import { BERTH, REPOSITORY, type Outcome, type RunningCommand, type Sandbox } from '#testing';
import { Page } from './page.js';

export interface StartOptions {
  /** A program that runs the shell, such as one that gives it a terminal. */
  wrapper?: string[];
  input?: string;
  /** Changes the text first, where the page names a host or a value that is the reader's own. */
  edit?: (text: string) => string;
}

/** What to do with one block, in place of just running it. */
export type Step = (block: Block) => Promise<unknown>;

export interface FollowOptions {
  blocks?: Record<string, Step>;
  env?: Record<string, string | undefined>;
  /** Scripts to put first on the PATH, by name, for programs that CI lacks. */
  standIns?: Record<string, string>;
}

const LINKED = ['api', 'bin', 'deploy', 'dist', 'node_modules', 'package.json'];
const LEFT_BY_HAND = /\/(\.venv|outputs|results)$/;
const MEANT_TO_FAIL = /^(?!\s*#)(?:.*\\\n)*.* # .*\bexits with (\d+).*/gm;

/** One shell to the page. Each block has a process of its own, which takes up the state that the last one saved. */
export class Shell {
  private readonly home: string;
  private readonly env: Record<string, string | undefined>;

  constructor(
    private readonly box: Sandbox,
    { env, standIns = {} }: FollowOptions,
  ) {
    this.home = mkdtempSync(box.at('reader-'));
    const [checkout, programs] = [join(this.home, 'berth'), join(this.home, 'stand-ins')];
    cpSync(`${REPOSITORY}examples`, join(checkout, 'examples'), {
      recursive: true,
      filter: (path) => !LEFT_BY_HAND.test(path),
    });
    for (const name of LINKED) symlinkSync(REPOSITORY + name, join(checkout, name));
    mkdirSync(programs);
    for (const [name, text] of Object.entries(standIns))
      writeFileSync(join(programs, name), text, { mode: 0o755 });
    writeFileSync(join(this.home, '.cwd'), checkout);
    writeFileSync(join(this.home, '.state'), '');
    this.env = {
      HOME: this.home,
      XDG_CONFIG_HOME: undefined,
      BERTH_CACHE_DIR: cacheFolder(),
      PATH: [programs, dirname(BERTH), process.env.PATH].join(':'),
      ...env,
    };
  }

  /** Where the last block left off. */
  get cwd(): string {
    return readFileSync(join(this.home, '.cwd'), 'utf8');
  }

  /** Any text, such as a test's own `printf $job`. It has a process group of its own, which ends with the test. */
  start(text: string, { wrapper = [], input }: StartOptions = {}): RunningCommand {
    const script = `
      set -eE -o pipefail; trap 'echo "failed with $?: $BASH_COMMAND" >&2' ERR
      _own=$(compgen -v); . ${this.home}/.state
      \n${text.replace(MEANT_TO_FAIL, '_status=0; { $&\n} || _status=$?; test $_status = $1')}
      printf %s "$PWD" > ${this.home}/.cwd
      _new=$(compgen -v | grep -vxF -e "$_own" | grep -vE '^(_|BASH|PIPESTATUS)' || true)
      { export -p; declare -f; for _name in $_new; do declare -p $_name; done; } > ${this.home}/.state`;
    const options = { program: 'setsid', env: this.env, cwd: this.cwd, input };
    const command = this.box.spawn([...wrapper, 'bash', '--norc', '-c', script], options);
    onTestFinished(() => signalGroup(command, 'SIGKILL'));
    return command;
  }

  write(file: string, text: string): void {
    const path = join(this.cwd, file);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, text, { mode: text.startsWith('#!') ? 0o755 : 0o644 });
  }
}

function signalGroup({ child }: RunningCommand, signal: NodeJS.Signals): void {
  try {
    if (child.pid) process.kill(-child.pid, signal);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ESRCH') throw error;
  }
}

export class Block {
  command: RunningCommand | undefined;
  /** Why it is not run, if so. */
  excuse: string | undefined;

  constructor(
    readonly text: string,
    readonly shell: Shell,
  ) {}

  start(options: StartOptions = {}): RunningCommand {
    return (this.command = this.shell.start(options.edit?.(this.text) ?? this.text, options));
  }

  /** Throws unless it succeeds. */
  async run(options?: StartOptions): Promise<Outcome> {
    const { code, stdout, stderr } = await this.start(options).done;
    if (code !== 0) throw new Error(`This block failed:\n${this.text}\nIt printed:\n${stdout}${stderr}`);
    return { code, stdout, stderr };
  }

  /** Presses Ctrl-C, and waits for the end. */
  async interrupt(): Promise<void> {
    if (this.command) signalGroup(this.command, 'SIGINT');
    await this.command?.done;
  }
}

/** The block succeeds, and each of these is in its standard output, followed by its standard error. */
export const prints =
  (...expected: (string | RegExp)[]): Step =>
  async (block) => {
    const { stdout, stderr } = await block.run();
    for (const one of expected) expect(stdout + stderr, block.text).toMatch(one);
  };

/** The block cannot run here, or another test runs it. Its syntax is still checked. */
export const notRun =
  (reason: string): Step =>
  (block) => {
    block.excuse = reason;
    return block.shell.start('bash -n', { input: block.text }).output();
  };

/** Returns the shell as the page left it. */
export async function follow(path: string, box: Sandbox, options: FollowOptions = {}): Promise<Shell> {
  const { blocks } = new Page(path);
  const steps = Object.entries(options.blocks ?? {});
  const commands = blocks.filter(({ language }) => language === 'sh');
  const disguised = blocks.filter(({ language, file }) => /^(|bash|console|shell)$/.test(language) && !file);
  expect(disguised, `blocks of ${path} that nothing would run`).toEqual([]);
  for (const [key] of steps)
    expect(
      commands.filter(({ text }) => text.includes(key)),
      `the blocks of ${path} with "${key}"`,
    ).toHaveLength(1);

  const shell = new Shell(box, options);
  for (const { language, text, file } of blocks) {
    if (file && !isAbsolute(file)) shell.write(file, text);
    if (language !== 'sh') continue;
    const block = new Block(text, shell);
    const [step, ...others] = steps.filter(([key]) => text.includes(key)).map(([, one]) => one);
    expect(others, `further steps for\n${text}`).toEqual([]);
    await (step ? step(block) : block.run());
    expect(block.command ?? block.excuse, `nothing ran\n${text}`).toBeTruthy();
  }
  return shell;
}
