import { setTimeout as sleep } from 'node:timers/promises';
import { readPage, type BerthClient, type LogPage } from '#client';
import { arrayInput, countIndexes, type JobDetail, type JobInput } from '#contracts';
import { EXIT, onFailedWrite, report } from '../output/errors.js';
import { note } from '../output/print.js';
import { canRedraw, Screen } from '../output/screen.js';
import { HeldTerminal } from '../tunnels/terminal.js';
import { reportResults } from '../workdir/report-results.js';
import { AttemptFeed } from './attempt-feed.js';
import { Allowance } from './backlog.js';
import { InputSender } from './input/input-sender.js';
import type { InputKind } from './input/source.js';
import { describeShortfall, exitCodeOf, explainOutcome, signalExitCode } from './outcome.js';
import { OutputPrinter } from './output-printer.js';
import { RerunAnnouncer } from './reruns/announcer.js';
import type { ReadAttempt } from './reruns/earlier-output.js';
import { Repeats } from './reruns/repeats.js';
import { submit } from './submit.js';
import { describeUsage, WORTH_TELLING_MS } from './usage-note.js';
import { watch } from './watch.js';

/** npm passes on a Ctrl-C that its child also got from the terminal, so one press can arrive twice. */
const ECHO_MS = 300;
/** How much more a terminal shows after Ctrl-C. A flood can be minutes ahead of it. */
const LAST_OUTPUT_BYTES = 512 * 1024;
/** How long a hang-up waits to settle the input. */
const LEAVE_MS = 10_000;
const LEAVE_HINT = 'press Ctrl-C again to leave without waiting';

export interface AttachOptions {
  prefix?: boolean;
  /** What our standard input is, if the job is to read it. */
  input?: InputKind;
}

/** Runs a job as if it were a local process. */
export class AttachedRun {
  private readonly screen = new Screen();
  private readonly leaving = new AbortController();
  private readonly total: number;
  private submitted?: Promise<string>;
  private id?: string;
  private sender?: InputSender;
  private terminal?: HeldTerminal;
  private interrupted?: { signal: string; atMs: number };
  private isCancelled = false;
  private hasLeftOutput = false;
  /** Why the user does not have everything, whatever the job's outcome. */
  private readonly shortfalls: string[] = [];

  constructor(
    private readonly client: BerthClient,
    private readonly job: JobInput,
    private readonly options: AttachOptions,
  ) {
    this.total =
      job.array === undefined
        ? (job.parameters?.rows ?? job.gang ?? 1)
        : countIndexes(arrayInput.parse(job.array));
  }

  /** Gives the exit code. */
  async run(): Promise<number> {
    // Listening starts before the submission, so that no Ctrl-C leaves a job behind that nobody knows of.
    process.on('SIGINT', this.interrupt).on('SIGTERM', this.interrupt).once('SIGHUP', this.hangUp);
    onFailedWrite((stream) => {
      this.screen.abandon();
      return process[stream].isTTY ? this.leaveRunning() : this.cancel();
    });
    let ended: JobDetail;
    try {
      const stdin = this.options.input === 'terminal' ? 'terminal' : this.options.input !== undefined;
      this.id = await (this.submitted = submit(this.client, { ...this.job, attached: true, stdin }));
      if (this.job.pty) this.terminal = new HeldTerminal(this.client, this.id);
      this.sendInput(this.id);
      ended = await this.follow(this.id);
      for await (const line of this.verdictOn(ended)) note(line);
      if (!(await reportResults(this.client, ended))) this.shortfalls.push('some of its results are lost');
      for (const shortfall of this.shortfalls) note(`${this.id}: ${shortfall}`);
    } catch (error) {
      if (this.id) await this.leaveRunning();
      if (this.id && !this.isCancelled) note(`cannot follow ${this.id}, which may still run`);
      throw error;
    } finally {
      this.leaving.abort();
      this.sender?.stop();
      await this.screen.close();
      this.terminal?.release();
      process.off('SIGINT', this.interrupt).off('SIGTERM', this.interrupt).off('SIGHUP', this.hangUp);
    }
    if (this.interrupted && (ended.state === 'CANCELLED' || this.hasLeftOutput))
      return signalExitCode(this.interrupted.signal);
    return exitCodeOf(ended) || (this.shortfalls.length > 0 ? EXIT.failure : 0);
  }

  private sendInput(id: string): void {
    if (!this.options.input) return;
    this.sender = new InputSender(this.client, id, this.options.input);
    // An end of input would let the task take a part for the whole.
    this.sender.done.catch((error: Error) => {
      this.shortfalls.push(`standard input was not delivered: ${error.message}`);
      this.cancel(Infinity).catch(report);
    });
  }

  /** Prints all of the job's output, and gives the job once it has ended. */
  private async follow(id: string): Promise<JobDetail> {
    const { client, screen, total } = this;
    const { signal } = this.leaving;
    const read: ReadAttempt = async ({ task, number }, after) =>
      (await readPage(client, { job: id, task, number, after }, { follow: true, signal })).chunks;
    const allowance = new Allowance();
    const announcer = new RerunAnnouncer({ id, total });
    const feed: AttemptFeed = new AttemptFeed(client, id, {
      onRerun: (attempt) => announcer.announce(attempt),
      onLastAttempt: (attempt) => printer.noteLastAttempt(attempt),
    });
    const style = {
      interleaved: total > 1,
      prefix: this.options.prefix,
      follow: true,
      repeats: this.job.pty ? undefined : new Repeats({ id, total }, read, allowance),
      // The announcement comes before the output, except where one poll for each of many tasks would slow it.
      onRerun: () => (total > 1 ? undefined : feed.catchUp()),
      findLastAttempts: () => feed.catchUp(),
    };
    const printer = new OutputPrinter(screen, style, allowance);

    const reading = { follow: true, hold: true, signal };
    // What the user has asked not to see is not missing.
    const shown = this.terminal?.output.pages(reading, (bytes) => (printer.receivedBytes += bytes));
    const pages = this.untilUnwanted(id, shown ?? client.logPages(id, reading));
    const watching = watch(client, id, screen, signal).then(async (job) => {
      await feed.catchUp();
      return job;
    });
    const [job] = await feed.followDuring(Promise.all([watching, printer.print(pages)]));
    announcer.tellRest();
    if (this.hasLeftOutput) return job;
    await printer.finish();
    const shortfall = describeShortfall(job, printer, feed.firstLoss);
    if (shortfall) this.shortfalls.push(shortfall);
    return job;
  }

  private async *untilUnwanted(id: string, pages: AsyncIterable<LogPage>): AsyncGenerator<LogPage> {
    let leftBytes = LAST_OUTPUT_BYTES;
    for await (const page of pages) {
      if (this.interrupted && process.stdout.isTTY)
        for (const { data } of page.chunks) leftBytes -= data.length;
      if (leftBytes < 0) {
        this.hasLeftOutput = true;
        return note(`"berth logs ${id}" has the rest; ${LEAVE_HINT}`);
      }
      yield page;
    }
  }

  private async *verdictOn(job: JobDetail): AsyncGenerator<string> {
    const { state, failure } = job;
    const { command } = this.job;
    // A lone command that chose its own exit code has said all there is to say.
    const spoke = this.total === 1 && failure?.reason === 'EXITED' && !failure.signal;
    if (state === 'SUCCEEDED' ? this.total > 1 && canRedraw('stderr') : !spoke)
      yield explainOutcome(this.client, job);
    if (
      failure?.reason === 'START_FAILED' &&
      !failure.noImage &&
      command?.length === 1 &&
      command[0]?.includes(' ')
    )
      yield 'to run a line through a shell, add --shell';
    const usage = process.stderr.isTTY && !this.job.pty && describeUsage(job, WORTH_TELLING_MS.attached);
    if (usage) yield usage;
  }

  private async cancel(retryForMs?: number): Promise<void> {
    await this.client.command('job.cancel', { job: (await this.submitted) ?? '' }, { retryForMs });
    this.isCancelled = true;
  }

  /** The job goes on without us, unless it would wait for ever for the rest of its data. */
  private async leaveRunning(): Promise<void> {
    const settle = async (): Promise<void> => {
      await this.submitted;
      const hasEnded = this.sender?.end().catch(() => false) ?? true;
      if (!(await Promise.race([hasEnded, sleep(LEAVE_MS, false, { ref: false })])))
        await this.cancel(LEAVE_MS);
    };
    await settle().catch(() => undefined);
  }

  private readonly interrupt = (signal: string): void => {
    const name = this.id ?? 'the job';
    if (!this.interrupted) {
      this.interrupted = { signal, atMs: performance.now() };
      // Ctrl-C also ends what feeds us, and the task must not take that for the end of its data.
      this.sender?.stop();
      note(`cancelling ${name}; ${LEAVE_HINT}`);
      this.cancel(Infinity).catch((error) => this.id && report(error));
    } else if (performance.now() - this.interrupted.atMs > ECHO_MS) {
      if (!this.isCancelled) note(`the cancel has not reached the cluster; ${name} may still run`);
      process.exit(signalExitCode(signal));
    }
  };

  private readonly hangUp = (): void => {
    // The shell and the kernel may each send one.
    const ignore = (): void => undefined;
    process.on('SIGHUP', ignore);
    void this.leaveRunning().then(() => process.off('SIGHUP', ignore).kill(process.pid, 'SIGHUP'));
  };
}
