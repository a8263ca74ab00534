import { spawn } from 'node:child_process';
import { existsSync, mkdtempSync, readdirSync, realpathSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { ClusterFolder, down, MARK, markOf, runningProcesses } from '#local-cluster';
import { listProcesses, logTail, processesWith, type ProcessEntry } from '#servers';
import { BERTH, RunningCommand, type CommandOptions, type Outcome } from './command.js';

const REAPER_MAIN = fileURLToPath(new URL('reaper-main.js', import.meta.url));

/**
 * A temporary BERTH_DIR to run `berth` against, with no cluster in it yet. Everything in it is stopped and
 * removed by `close`, or else when this process ends, even by SIGKILL.
 */
export class Sandbox {
  /** For the test's own files; commands run here. */
  readonly dir = realpathSync(mkdtempSync(join(tmpdir(), 'berth-test-')));
  readonly folder = new ClusterFolder(join(this.dir, 'cluster'));
  private readonly commands = new Set<RunningCommand>();
  /** Waits for its input to close, which the kernel does when this process ends. */
  private readonly reaper = spawn(
    'sh',
    ['-c', 'read _ || exec "$@"', 'sh', process.execPath, REAPER_MAIN, this.dir],
    {
      detached: true,
      stdio: ['pipe', 'ignore', 'ignore'],
    },
  );

  constructor() {
    this.reaper.unref();
  }

  at(...names: string[]): string {
    return join(this.dir, ...names);
  }

  /** Starts `berth`, or the installed copy that `program` names. */
  spawn(args: string[], options: CommandOptions & { program?: string } = {}): RunningCommand {
    const { program = BERTH, ...rest } = options;
    // A login of whoever runs the tests is neither read nor replaced.
    const env = { BERTH_DIR: this.folder.path, XDG_CONFIG_HOME: this.at('config'), ...options.env };
    const command = new RunningCommand([program, ...args], { cwd: this.dir, ...rest, env });
    this.commands.add(command);
    command.child.once('close', () => this.commands.delete(command));
    return command;
  }

  berth(...args: string[]): Promise<Outcome> {
    return this.spawn(args).done;
  }

  /** The standard output of a command that must succeed, trimmed. */
  async output(...args: string[]): Promise<string> {
    return (await this.spawn(args).output()).trim();
  }

  async json<T>(...args: string[]): Promise<T> {
    return JSON.parse(await this.output(...args, '--json')) as T;
  }

  pid(name: string): number | undefined {
    return runningProcesses(this.folder).find((running) => running.name === name)?.pid;
  }

  /** Every live process that the cluster started, or whose command line names its folder. */
  processes(): ProcessEntry[] {
    const named = listProcesses().filter(({ commandLine }) => commandLine.includes(this.folder.path));
    const all = [...named, ...processesWith(MARK, markOf(this.folder))];
    return [...new Map(all.map((entry) => [entry.pid, entry])).values()];
  }

  /** The end of each process's log. */
  logs(lines = 25): string {
    const files = existsSync(this.folder.at('logs')) ? readdirSync(this.folder.at('logs')) : [];
    return files
      .filter((file) => file.endsWith('.log'))
      .map((file) => `--- ${basename(file, '.log')}\n${logTail(this.folder.at('logs', file), lines)}`)
      .join('\n');
  }

  async close(): Promise<void> {
    for (const { child } of this.commands) child.kill('SIGKILL');
    await this.stopCluster();
    rmSync(this.dir, { recursive: true, force: true });
    this.reaper.stdin.end('\n');
  }

  protected stopCluster(): Promise<void> {
    return down(this.folder);
  }
}
