import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import type { BerthClient } from '#client';
import { BerthError } from '#contracts';
import { mainOf, type ClusterFolder } from '#local-cluster';
import { print } from '../output/print.js';

const POLL_MS = 200;
const PATIENCE_MS = 120_000;

const quoted = (word: string): string => (/^[\w@%+=:,./-]+$/.test(word) ? word : `'${word}'`);

/** Runs `berth` against the demo's cluster alone, and shows each command with its output. */
export class Stage {
  constructor(
    readonly folder: ClusterFolder,
    readonly client: BerthClient,
  ) {}

  say(text: string): Promise<void> {
    return print(`   ${text}`);
  }

  /** `line` is split at spaces, and `words` follow as they are. Gives the standard output. */
  async berth(line: string, ...words: string[]): Promise<string> {
    const args = [...line.split(' '), ...words];
    await print(`\n   $ berth ${args.map(quoted).join(' ')}`);
    const inherited = Object.entries(process.env).filter(([name]) => !name.startsWith('BERTH_'));
    const child = spawn(process.execPath, [mainOf('cli'), ...args], {
      cwd: this.folder.path,
      env: { ...Object.fromEntries(inherited), BERTH_DIR: this.folder.path },
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    let output = '';
    child.stdout.on('data', (piece: Buffer) => (output += piece.toString()));
    for (const input of [child.stdout, child.stderr])
      createInterface({ input }).on('line', (text) => void this.say(`  ${text}`));
    const [code] = (await once(child, 'close')) as [number | null];
    if (code !== 0) throw new BerthError('demo-failed', `"berth ${args[0]}" failed, so the demo stops here`);
    return output.trim();
  }

  /** `awaited` completes "gave up waiting for …". */
  async until<T>(awaited: string, look: () => Promise<T | false | undefined>): Promise<T> {
    for (const endMs = performance.now() + PATIENCE_MS; performance.now() < endMs; await sleep(POLL_MS)) {
      const found = await look();
      if (found) return found;
    }
    throw new BerthError('timeout', `gave up waiting for ${awaited}; see ${this.folder.at('logs')}`);
  }

  /** The nodes of a job's tasks, once that many have started on nodes other than `shunned`. */
  running(job: string, tasks: number, shunned?: string): Promise<string[]> {
    return this.until(`${job} to run`, async () => {
      const { live } = await this.client.query('job.attempts', { job });
      const started = live.filter(({ startedAtMs, node }) => startedAtMs && node !== shunned);
      return started.length >= tasks && started.map(({ node }) => node);
    });
  }
}
