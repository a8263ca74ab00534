import type { LedgerEvent, SignalName } from '#contracts';
import type { Task } from '../cluster/machine.js';
import type { World } from '../world/world.js';
import type { Witness } from './witness.js';

/** A task gets what the ledger sent it in that order, and nothing twice. It may end before it has had all. */
export class SignalCheck {
  /** By attempt: what was sent after the last signal that it got, also on a timeline that was lost. */
  private readonly coming = new Map<string, SignalName[]>();

  constructor(
    private readonly world: World,
    witness: Witness,
  ) {
    witness.listeners.push((event) => this.see(event));
  }

  delivered({ launch: { attempt }, machine }: Task, signal: SignalName): void {
    this.world.note(machine.name, `sends SIG${signal} to ${attempt}`);
    const coming = this.coming.get(attempt) ?? [];
    const at = coming.indexOf(signal);
    if (at < 0) this.world.fail(`${attempt} gets a SIG${signal} twice, out of order, or that nobody sent`);
    coming.splice(0, at + 1);
  }

  private see({ type, data }: LedgerEvent): void {
    if (type === 'attempt.signalled')
      this.coming.set(data.attempt, [...(this.coming.get(data.attempt) ?? []), data.signal]);
  }
}
