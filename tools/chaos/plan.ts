import { createHash } from 'node:crypto';
import { SERVICE_NAMES } from '#local-cluster';
import { replicaNames } from '#servers';

export const SERVICES = SERVICE_NAMES.flatMap((kind) => replicaNames(kind, 2));
export const NATS_NODES = replicaNames('nats', 3);
export const WORKERS = ['local-1', 'local-2', 'local-3', 'local-4'];
export const CLIENTS = 'clients';
/** Whichever gcs leads when the fault is due. */
export const LEADER = 'leader';

/** Short, so that leases lapse within a run. */
export const LEASE_MS = 4000;

const PROCESSES = [LEADER, LEADER, 'postgres', 'postgres', ...NATS_NODES, ...SERVICES, ...WORKERS];
const DIALLERS = [LEADER, LEADER, CLIENTS, ...SERVICES, ...WORKERS];

interface Terms {
  /** Of every 60 faults. */
  share: number;
  targets: string[];
  variants?: string[];
}

/** The plan opens in this order: the longest first, so that the others run beside them. */
const TERMS = {
  partition: { share: 3, targets: WORKERS, variants: ['cut', 'stall'] },
  'long-freeze': { share: 2, targets: WORKERS },
  'long-kill': { share: 2, targets: WORKERS },
  'jump-clock': { share: 5, targets: [LEADER, LEADER, LEADER, ...WORKERS], variants: ['forward', 'back'] },
  'delete-stream': { share: 3, targets: ['events', 'events', 'views', 'scaling'] },
  clone: { share: 3, targets: WORKERS, variants: ['connected', 'cut-off'] },
  'damage-journal': { share: 3, targets: WORKERS, variants: ['deleted', 'truncated', 'garbage'] },
  'break-node': { share: 2, targets: WORKERS, variants: ['cannot-start', 'failing'] },
  kill: { share: 11, targets: PROCESSES },
  freeze: { share: 9, targets: PROCESSES },
  cut: { share: 8, targets: DIALLERS },
  stall: { share: 7, targets: DIALLERS },
  'full-disk': { share: 1, targets: ['disk'] },
  restore: { share: 1, targets: ['postgres'] },
} satisfies Record<string, Terms>;
export type Kind = keyof typeof TERMS;
export const KINDS = Object.keys(TERMS) as Kind[];

export interface Fault {
  kind: Kind;
  target: string;
  durationMs: number;
  /** One of its kind's. For a cut or stall, which of the target's connections: to `postgres`, to `nats`, or all. */
  variant: string;
}

/** Choices that follow from a name alone. */
export class Dice {
  private rolls = 0;

  constructor(private readonly name: string) {}

  below(bound: number): number {
    return createHash('sha256').update(`${this.name} ${this.rolls++}`).digest().readUIntBE(0, 6) % bound;
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.below(choices.length)] as T;
  }

  shuffled<T>(items: readonly T[]): T[] {
    const left = [...items];
    return items.flatMap(() => left.splice(this.below(left.length), 1));
  }
}

/** An endless plan that opens with one fault of each kind. Choices are dealt like cards, so each gets its turn. */
export function* planFaults(seed: number, kinds: Kind[]): Generator<Fault, never> {
  const dice = new Dice(`faults ${seed}`);
  const decks = new Map<string, string[]>();
  const deal = (deck: string, cards: string[]): string => {
    if (!decks.get(deck)?.length) decks.set(deck, dice.shuffled(cards));
    return decks.get(deck)?.pop() ?? '';
  };
  const all = kinds.flatMap((kind) => Array<Kind>(TERMS[kind].share).fill(kind));
  for (let round = kinds; ; round = dice.shuffled(all)) {
    for (const kind of round) {
      const { targets, variants = [] }: Terms = TERMS[kind];
      const target = deal(kind, targets);
      // Some end about when the node is dead, so that its attempts are found again, or only just not.
      const lasting = targets !== WORKERS && WORKERS.includes(target) && dice.below(2) === 0;
      const hasDatabase = /^(gcs|autoscaler|leader)/.test(target) && (kind === 'cut' || kind === 'stall');
      const variant = hasDatabase ? dice.pick(['', 'postgres', 'nats']) : deal(`${kind} variant`, variants);
      yield { kind, target, variant, durationMs: lasting ? 5000 + dice.below(7000) : 200 + dice.below(3000) };
    }
  }
}
