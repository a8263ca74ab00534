import { HoldingTracker, UsageSums, type LedgerEvent, type UsageQuery, type UsageRow } from '#contracts';

/** Totals what was held, from the ledger's events. */
export class UsageMeter {
  private readonly sums: UsageSums;
  private readonly tracker = new HoldingTracker((holding) => this.sums.add(holding));

  constructor(query: UsageQuery) {
    this.sums = new UsageSums(query);
  }

  see(event: LedgerEvent): void {
    this.tracker.see(event, Date.parse(event.time));
  }

  /** In the order of their keys. What is still held counts until `nowMs`. */
  finish(nowMs: number): UsageRow[] {
    for (const holding of this.tracker.live(nowMs)) this.sums.add(holding);
    return this.sums.totals();
  }
}
