import {
  NODE_NAME_LABEL,
  type Drain,
  type EventData,
  type Labels,
  type NodeOffer,
  type NodeState,
  type Pause,
  type Resources,
} from '#contracts';
import type { Standing } from '../../admission/index.js';
import { nothingUsed } from '../amounts.js';
import type { Bundle } from '../groups/group.js';
import type { Attempt } from '../jobs/attempt.js';

export type Registration = Omit<EventData<'node.registered'>, 'node' | 'offer'>;

/** What a snapshot stores of a node. */
export interface NodeFacts {
  readonly name: string;
  offer: NodeOffer;
  life: 'alive' | 'dead' | 'retired';
  /** The connection that gcs registered last. */
  registration: Registration;
  /** Outlasts the worker's death and return. */
  drain?: Drain & { position: number };
  pause?: Pause;
  /** Reservations of this size and larger stay away. */
  withheldBytes?: number;
}

export interface Node extends NodeFacts {
  /** The offer's labels and the node's name. */
  labels: Labels;
  /** By bundles, and by attempts that are in none. */
  readonly used: Resources;
  /** Those in bundles too. */
  readonly attempts: Set<Attempt>;
  readonly bundles: Set<Bundle>;
}

export function labelsOf({ name, offer }: Pick<NodeFacts, 'name' | 'offer'>): Labels {
  return { ...offer.labels, [NODE_NAME_LABEL]: name };
}

export function newNode(facts: NodeFacts): Node {
  const { name, offer, life, registration, drain, pause, withheldBytes } = facts;
  const holdings = { used: nothingUsed(), attempts: new Set<Attempt>(), bundles: new Set<Bundle>() };
  return {
    name,
    offer,
    life,
    registration,
    drain,
    pause,
    withheldBytes,
    labels: labelsOf(facts),
    ...holdings,
  };
}

export function nodeStateOf(node: Node): NodeState {
  if (node.life !== 'alive') return node.life === 'dead' ? 'DEAD' : 'RETIRED';
  return node.drain ? 'DRAINING' : 'ALIVE';
}

export function isEmpty(node: Node): boolean {
  return node.attempts.size === 0 && node.bundles.size === 0;
}

/** Why nothing at all may be placed on the node. */
export function closure(node: Node): 'dead' | 'draining' | 'paused' | undefined {
  if (node.life !== 'alive') return 'dead';
  if (node.drain) return 'draining';
  return node.pause && 'paused';
}

export function isWithheld(node: Pick<Node, 'withheldBytes'>, memoryBytes: number): boolean {
  return node.withheldBytes !== undefined && memoryBytes >= node.withheldBytes;
}

/** The name under which the device books hold a worker's own slices. */
export function nodeSource(name: string): string {
  return `node/${name}`;
}

export function standingOf(node: Node): Standing {
  const { pause, withheldBytes } = node;
  return {
    admitsWhenIdle: node.offer.admitsWhenIdle === true,
    idle: node.attempts.size === 0,
    pause,
    withheldBytes,
  };
}
