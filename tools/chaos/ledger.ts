import { ledgerFormat, type EventType, type LedgerEntry, type LedgerEvent } from '#contracts';
import { Auditor } from '#domain/audit';
import type { Told } from './history.js';

/** One timeline, as the verdict asks about it. */
export class Ledger {
  readonly events: LedgerEvent[];
  private readonly byKey = new Map<string | undefined, LedgerEvent[]>();

  constructor(readonly entries: LedgerEntry[]) {
    this.events = entries.map((entry) => ledgerFormat.decode(entry));
    for (const event of this.events) {
      const caused = this.byKey.get(event.cause.key) ?? [];
      this.byKey.set(event.cause.key, caused);
      caused.push(event);
    }
  }

  ofType<T extends EventType>(type: T): LedgerEvent<T>[] {
    return this.events.filter((event) => event.type === type) as LedgerEvent<T>[];
  }

  /** What a restore took away from this ledger, to leave the next. */
  missingFrom(next: Ledger): LedgerEvent[] {
    return this.events.filter((_, index) => this.entries[index]?.hash !== next.entries[index]?.hash);
  }

  causedBy({ key }: Told): LedgerEvent[] {
    return this.byKey.get(key) ?? [];
  }

  /** Whether the command acted just where its reply said, or had nothing left to do there. */
  bearsOut(told: Told): boolean {
    const { name, subject, position = 0 } = told;
    const isAbout = ({ data }: LedgerEvent): boolean => Object.values(data).includes(subject);
    const caused = this.causedBy(told);
    if (caused[0]) return isAbout(caused[0]) && caused.at(-1)?.position === position;
    if (position > this.events.length) return false;
    const earlier = this.events.slice(0, position).filter(isAbout);
    const last = (...types: EventType[]): EventType | undefined =>
      earlier.findLast(({ type }) => types.includes(type))?.type;
    if (name === 'job.cancel') return last('job.cancelling', 'job.ended') !== undefined;
    if (name === 'node.drain') return last('node.draining', 'node.undrained') === 'node.draining';
    return name === 'node.undrain' && last('node.draining', 'node.undrained') !== 'node.draining';
  }

  audit(atRest: boolean): string[] {
    const auditor = new Auditor();
    for (const [index, entry] of this.entries.entries()) auditor.see(entry, this.events[index]);
    auditor.end();
    const broken = auditor.violations.map(({ position, message }) => `at ${position}: ${message}`);
    return atRest ? [...broken, ...auditor.unsettled()] : broken;
  }
}
