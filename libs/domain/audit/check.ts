import type { LedgerEvent } from '#contracts';

/** Records that the event in hand breaks an invariant. */
export type Complain = (message: string) => void;

/** Keeps its own books. No check may use the state or the rules that made the decisions. */
export interface Check {
  see(event: LedgerEvent, complain: Complain): void;
  /** The ledger ends here. */
  end?(complain: Complain): void;
}
