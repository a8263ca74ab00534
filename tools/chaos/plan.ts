import { createHash } from 'node:crypto';
import { SERVICE_NAMES } from '#local-cluster';
import { replicaNames } from '#servers';

export const SERVICES = SERVICE_NAMES.flatMap((kind) => replicaNames(kind, 2));
export const NATS_NODES = replicaNames('nats', 3);
export const WORKERS = ['local-1', 'local-2', 'local-3'];
export const CLIENTS = 'clients';
/** Whichever gcs leads when the fault is due. */
export const LEADER = 'leader';

/** Of every 40 faults. */
const SHARES = { kill: 11, freeze: 9, cut: 8, stall: 7, 'delete-stream': 3, 'full-disk': 1, restore: 1 };
export type Kind = keyof typeof SHARES;
export const KINDS = Object.keys(SHARES) as Kind[];

export interface Fault {
  kind: Kind;
  target: string;
  durationMs: number;
  /** Which of the target's connections: those to Postgres, to NATS, or all. */
  toward: string;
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

const PROCESSES = [LEADER, LEADER, 'postgres', 'postgres', ...NATS_NODES, ...SERVICES, ...WORKERS];
const DIALLERS = [LEADER, LEADER, CLIENTS, ...SERVICES, ...WORKERS];
const TARGETS: Record<Kind, string[]> = {
  kill: PROCESSES,
  freeze: PROCESSES,
  cut: DIALLERS,
  stall: DIALLERS,
  'delete-stream': ['events', 'events', 'views', 'scaling'],
  'full-disk': ['disk'],
  restore: ['postgres'],
};

/** An endless plan that opens with one fault of each kind. Targets are dealt like cards, so each gets its turn. */
export function* planFaults(seed: number, kinds: Kind[]): Generator<Fault, never> {
  const dice = new Dice(`faults ${seed}`);
  const decks = new Map<Kind, string[]>();
  const deal = (kind: Kind): string => {
    if (!decks.get(kind)?.length) decks.set(kind, dice.shuffled(TARGETS[kind]));
    return decks.get(kind)?.pop() ?? '';
  };
  for (let round = kinds; ; round = kinds.flatMap((kind) => Array<Kind>(SHARES[kind]).fill(kind))) {
    for (const kind of dice.shuffled(round)) {
      const target = deal(kind);
      // Some outlast the time after which a node is dead.
      const lasting = WORKERS.includes(target) && dice.below(3) === 0;
      const hasDatabase = /^(gcs|autoscaler|leader)/.test(target) && (kind === 'cut' || kind === 'stall');
      const toward = hasDatabase ? dice.pick(['', 'postgres', 'nats']) : '';
      yield { kind, target, toward, durationMs: lasting ? 10_000 : 200 + dice.below(3000) };
    }
  }
}
