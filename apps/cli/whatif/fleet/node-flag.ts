// Nodes as people type them, in the spelling of `--bundle`.
import { z } from 'zod';
import { BerthError, demandFields, labels, memory, millis, parse, text } from '#contracts';
import { splitPair } from '../../flags.js';
import { pairsOf } from '../../jobs/bundle-flag.js';
import { invalidAt } from '../invalid-at.js';
import { MAX_NODE_GPUS, MAX_NODES } from './nodes.js';

export const NODE_KEYS = [
  'count',
  'like',
  'cpu',
  'memory',
  'gpu',
  'gpu-model',
  'gpu-memory',
  'price',
  'label',
];

const number = z
  .string()
  .regex(/^(\d+\.?\d*|\.\d+)$/, 'must be a number, 0 or more')
  .transform(Number);

/** Of one node for an hour. */
export const nodePrice = number.pipe(z.number().max(1e6));

const nodeFields = z.strictObject({
  count: number.pipe(z.int().min(1).max(MAX_NODES)).optional(),
  /** A node or NodeType to take the rest from. */
  like: text(253).min(1).optional(),
  cpu: millis.refine((amount) => amount > 0, 'must be above zero').optional(),
  memory: memory.optional(),
  gpu: number.pipe(z.int().max(MAX_NODE_GPUS)).optional(),
  'gpu-model': text(64)
    .regex(/[a-z0-9]/i, 'expected a model, such as H100')
    .optional(),
  'gpu-memory': memory.optional(),
  price: nodePrice.optional(),
  label: labels.optional(),
  resources: demandFields.resources,
});
export type NodeFields = z.output<typeof nodeFields>;

/** Reads `count=2,cpu=64,memory=512Gi,gpu=8,gpu-model=H100,price=30`. Any other key is a custom resource. */
export function nodeFieldsOf(flag: string, typed: string): NodeFields {
  const { one, lists, resources } = pairsOf(flag, typed, NODE_KEYS, 'label');
  const given: Record<string, unknown> = Object.keys(resources).length > 0 ? { resources } : {};
  for (const [key, values] of lists) {
    if (key === 'label')
      given[key] = Object.fromEntries(values.map((pair) => splitPair(`${flag} label`, pair)));
    else if (NODE_KEYS.includes(key)) given[key] = one(key);
  }
  if (lists.size === 0) throw invalidAt(flag, 'expected nodes, such as count=2,cpu=64');
  try {
    return parse(nodeFields, given);
  } catch (error) {
    throw new BerthError('invalid', (error as BerthError).message.replace(/^/gm, `${flag} `));
  }
}
