import { NODE_NAME_LABEL } from '#contracts';
import { nothingUsed } from '../../fit/index.js';
import { existing, nodeSource, type Cluster } from '../cluster.js';
import { withGangs, type Node } from '../entities.js';
import { type Evolvers, timeOf } from '../evolver.js';
import { setQuarantines } from '../failures/record.js';
import { addAmounts, amountsOfOffer } from '../projects/amounts.js';

const REMEMBERED_RETIREMENTS = 1000;

function labelsOf({ name, offer }: Pick<Node, 'name' | 'offer'>): Node['labels'] {
  return { ...offer.labels, [NODE_NAME_LABEL]: name };
}

function countCapacity({ shares }: Cluster, { life, offer }: Node, sign: 1 | -1): void {
  if (life === 'alive') addAmounts(shares.capacity, amountsOfOffer(offer), sign);
}

export function addNode(
  cluster: Cluster,
  { name, offer, registration }: Pick<Node, 'name' | 'offer' | 'registration'>,
): Node {
  const node: Node = {
    name,
    offer,
    labels: labelsOf({ name, offer }),
    life: 'alive',
    registration,
    drain: undefined,
    maintenance: undefined,
    pause: undefined,
    withheldBytes: undefined,
    quarantines: [],
    succeededAt: 0,
    used: nothingUsed(),
    attempts: new Set(),
    released: 0,
    queuedAhead: undefined,
    keepsResultsUntilMs: undefined,
    bundles: new Set(),
    kept: new Set(),
  };
  cluster.nodes.set(name, node);
  countCapacity(cluster, node, 1);
  return node;
}

export function assignNode(cluster: Cluster, node: Node, changes: Partial<Node>): void {
  const changesCapacity = 'life' in changes || 'offer' in changes;
  if (changesCapacity) countCapacity(cluster, node, -1);
  Object.assign(node, changes);
  if (changesCapacity) countCapacity(cluster, node, 1);
}

function change(cluster: Cluster, name: string, changes: Partial<Node>): void {
  const node = existing(cluster.nodes, name);
  assignNode(cluster, node, changes);
  if (node.maintenance || (node.life === 'alive' && node.drain?.deadlineAtMs !== undefined))
    cluster.expiring.add(node);
  else cluster.expiring.delete(node);
  if (node.life === 'retired') cluster.retired.add(node);
}

const UNPAUSED = { pause: undefined, withheldBytes: undefined };

export const nodeEvolvers: Evolvers<'node'> = {
  'node.registered'(cluster, { position, data: { node: name, offer, ...registration } }) {
    if (offer) {
      if (cluster.nodes.has(name)) change(cluster, name, { offer, labels: labelsOf({ name, offer }) });
      else addNode(cluster, { name, offer, registration });
      cluster.devices.publish(nodeSource(name), offer.slices ?? [], position);
    }
    change(cluster, name, { life: 'alive', registration });
  },
  'node.died': (cluster, { data }) => change(cluster, data.node, { life: 'dead', ...UNPAUSED }),
  'node.draining'(cluster, event) {
    const { node, ...drain } = event.data;
    const { maintenance } = existing(cluster.nodes, node);
    // Another drain may be lifted by itself, and then the maintenance must still be ahead.
    const isAhead = maintenance && maintenance.atMs > timeOf(event);
    change(cluster, node, {
      drain: { ...drain, position: event.position },
      maintenance: isAhead ? maintenance : undefined,
    });
  },
  'node.maintenance': (cluster, { position, data: { node, ...maintenance } }) =>
    change(cluster, node, { maintenance: { ...maintenance, position } }),
  'node.undrained'(cluster, { data }) {
    change(cluster, data.node, {
      drain: undefined,
      ...(!data.keepsMaintenance && { maintenance: undefined }),
    });
    for (const attempt of withGangs(existing(cluster.nodes, data.node).attempts))
      if (attempt.warnedOf?.reason === 'DRAINED') attempt.warnedOf = { ...attempt.warnedOf, isOff: true };
  },
  'node.paused': (cluster, { data: { node, ...pause } }) => change(cluster, node, { pause }),
  'node.resumed': (cluster, { data }) =>
    change(cluster, data.node, { pause: undefined, withheldBytes: data.withheldBytes }),
  'node.retired'(cluster, { position, data }) {
    change(cluster, data.node, { life: 'retired', drain: undefined, maintenance: undefined, ...UNPAUSED });
    setQuarantines(cluster, existing(cluster.nodes, data.node), []);
    cluster.strikes.clear(data.node);
    cluster.devices.publish(nodeSource(data.node), [], position);
    const [oldest] = cluster.retired;
    if (!oldest || cluster.retired.size <= REMEMBERED_RETIREMENTS) return;
    cluster.retired.delete(oldest);
    cluster.nodes.delete(oldest.name);
  },
};
