import type { Results } from '#contracts';
import type { Cancel } from '#runtime';
import { causeOf } from './cause.js';
import type { OutputUploader } from './output-uploader.js';
import type { EndedEntry, EndedReport, WorkerPorts } from './ports.js';

/** A delivery that is over within this time costs the ledger no `released`. */
const SLOW_MS = 25;

interface DeliveryListener {
  slow(): void;
  progressed(): void;
  /** All is stored, and the report is in the journal. */
  delivered(report: EndedReport): void;
}

/** An attempt from the end of its processes until its output and results are stored. */
export class Delivery {
  private state: 'waiting' | 'sending' | 'over' = 'waiting';
  private collecting: AbortController | undefined;
  private cancelSlow: Cancel | undefined;

  constructor(
    private readonly ports: WorkerPorts,
    private readonly uploader: OutputUploader,
    private entry: EndedEntry,
    private readonly listener: DeliveryListener,
  ) {}

  /** Its processes were seen to end, and were not merely missed. */
  get isCompleted(): boolean {
    return this.entry.ended.reason !== 'LOST';
  }

  get hasSucceeded(): boolean {
    return this.entry.ended.reason === 'EXITED' && this.entry.ended.exitCode === 0;
  }

  begin(): void {
    if (this.state !== 'waiting') return;
    this.state = 'sending';
    if (!this.entry.ended.results) this.collect();
    this.uploader.poll(this.entry.attempt);
    if (this.isSending) this.cancelSlow = this.ports.host.clock.after(SLOW_MS, () => this.listener.slow());
  }

  finishIfStored(): void {
    if (!this.isSending || this.collecting || this.uploader.isPending(this.entry.attempt)) return;
    this.stop();
    this.listener.delivered(this.entry.ended);
  }

  /** The journal stays as it is, so a later worker can go on. */
  stop(): void {
    this.state = 'over';
    this.cancelSlow?.();
    this.collecting?.abort();
  }

  private get isSending(): boolean {
    return this.state === 'sending';
  }

  private collect(): void {
    const collecting = new AbortController();
    const results = this.ports.machine.collect(this.entry.attempt, collecting.signal, () =>
      this.listener.progressed(),
    );
    if (!results) return;
    this.collecting = collecting;
    void results
      .catch((error: unknown) => ({ lost: causeOf(error) }))
      .then((outcome) => this.collected(outcome));
  }

  private collected(results: Results | undefined): void {
    if (!this.isSending) return;
    this.collecting = undefined;
    if (results) {
      this.entry = { ...this.entry, ended: { ...this.entry.ended, results } };
      this.ports.journal.put(this.entry);
    }
    this.listener.progressed();
    this.finishIfStored();
  }
}
