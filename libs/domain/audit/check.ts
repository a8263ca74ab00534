import type { LedgerEvent } from '#contracts';

/**
 * Checks some invariants on state of its own. None may use the state or the rules that made the decisions. Its fields
 * are saved in a checkpoint as they are, so it keeps nothing in a closure or a `#private` field.
 */
export abstract class Check {
  /** `report` records that the event in hand breaks an invariant. */
  constructor(protected readonly report: (message: string) => void) {}

  abstract see(event: LedgerEvent): void;
}
