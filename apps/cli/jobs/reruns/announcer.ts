import { counted, fateOf, formatBytes, tellEnding, type EndedAttempt } from '#contracts';
import { note } from '../../output/print.js';

/** After so many, the reruns of several tasks are only counted. */
const TOLD_ONE_BY_ONE = 10;
const COUNT_INTERVAL_MS = 30_000;

/** Says on standard error which tasks run again, and why. */
export class RerunAnnouncer {
  private told = 0;
  private readonly untold = new Map<string, number>();
  private timer?: NodeJS.Timeout;

  constructor(private readonly job: { id: string; total: number }) {}

  announce(attempt: EndedAttempt): void {
    const { id, total } = this.job;
    const { task, number, verdict } = attempt;
    if (total > 1 && this.told++ >= TOLD_ONE_BY_ONE) {
      const cause = fateOf(attempt).fate;
      this.untold.set(cause, (this.untold.get(cause) ?? 0) + 1);
      this.timer ??= setTimeout(() => this.tellRest(), COUNT_INTERVAL_MS).unref();
      return;
    }
    const subject = `attempt ${number}${total > 1 ? ` of task ${task}` : ''}`;
    const memory = verdict?.memoryBytes === undefined ? '' : ` with ${formatBytes(verdict.memoryBytes)}`;
    note(`${id}: ${subject} ${tellEnding(attempt)}; ${verdict ? 'it' : 'the gang'} runs again${memory}`);
  }

  tellRest(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    for (const [cause, amount] of this.untold)
      note(`${this.job.id}: ${counted(amount, 'more rerun')}, where the attempt before ${cause}`);
    this.untold.clear();
  }
}
