import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { BerthClient } from '#client';
import { BerthError, type PlacedAttempt } from '#contracts';
import { mainOf, type ClusterFolder } from '#local-cluster';
import { print } from '../output/print.js';
import type { Team } from './teams.js';

const POLL_MS = 200;
const PATIENCE_MS = 120_000;
const READING_MS = 1500;

/** Who types a command. */
type Actor = Team | 'admin';

const quoted = (word: string): string => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word}'`);

/** Runs `berth` against the demo's cluster alone, and shows each command with its output. */
export class Stage {
  /** Commands run here, and so do their tasks. */
  private readonly files: string;

  constructor(
    readonly folder: ClusterFolder,
    readonly client: BerthClient,
    private readonly tokens: Record<Team, string>,
  ) {
    this.files = folder.at('demo-files');
    rmSync(this.files, { recursive: true, force: true });
    mkdirSync(this.files, { mode: 0o700 });
    // The nearest one counts, so the user's own defaults stay out.
    this.write('berth.toml', '');
  }

  at(file: string): string {
    return join(this.files, file);
  }

  write(file: string, text: string): void {
    mkdirSync(dirname(this.at(file)), { recursive: true });
    writeFileSync(this.at(file), text);
  }

  async say(...lines: string[]): Promise<void> {
    await print(['', ...lines.map((line) => `   ${line}`)].join('\n'));
  }

  /** Lets a person catch up. */
  async pause(): Promise<void> {
    if (process.stdout.isTTY) await sleep(READING_MS);
  }

  prompt(actor: Actor, line: string): Promise<void> {
    return this.say(`${actor}$ ${line}`);
  }

  /** `line` is split at spaces, and `words` follow as they are. Gives the standard output. */
  berth(actor: Actor, line: string, ...words: string[]): Promise<string> {
    return this.run(actor, [...line.split(' '), ...words], 0);
  }

  /** For a command that is meant to fail. */
  async failingBerth(actor: Actor, line: string): Promise<void> {
    await this.run(actor, line.split(' '), 1);
  }

  /** `awaited` completes "gave up waiting for …". */
  async until<T>(awaited: string, look: () => Promise<T | false | undefined>): Promise<T> {
    for (const endMs = performance.now() + PATIENCE_MS; performance.now() < endMs; await sleep(POLL_MS)) {
      const found = await look();
      if (found) return found;
    }
    throw new BerthError('timeout', `gave up waiting for ${awaited}; see ${this.folder.at('logs')}`);
  }

  /** The nodes of a job's attempts, once that many of those that count have started. */
  running(job: string, count: number, counts?: (attempt: PlacedAttempt) => boolean): Promise<string[]> {
    return this.until(`${job} to run`, async () => {
      const { live } = await this.client.query('job.attempts', { job });
      const started = live.filter((attempt) => attempt.startedAtMs && (counts?.(attempt) ?? true));
      return started.length >= count && started.map(({ node }) => node);
    });
  }

  private async run(actor: Actor, args: string[], expectedCode: number): Promise<string> {
    await this.prompt(actor, `berth ${args.map(quoted).join(' ')}`);
    const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('BERTH_'));
    const token = actor === 'admin' ? undefined : this.tokens[actor];
    const child = spawn(process.execPath, [mainOf('cli'), ...args], {
      cwd: this.files,
      env: { ...Object.fromEntries(inherited), BERTH_DIR: this.folder.path, BERTH_TOKEN: token },
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    let output = '';
    child.stdout.on('data', (piece: Buffer) => (output += piece.toString()));
    for (const input of [child.stdout, child.stderr])
      createInterface({ input }).on('line', (text) => void print(`     ${text}`.trimEnd()));
    const [code] = (await once(child, 'close')) as [number | null];
    if (code !== expectedCode)
      throw new BerthError('demo-failed', `"berth ${args[0]}" exited with ${code}, so the demo stops here`);
    return output.trim();
  }
}
