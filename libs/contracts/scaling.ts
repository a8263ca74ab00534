import { z } from 'zod';
import { eventEnvelope, type EventEnvelope } from './events.js';
import { cursor, ledgerEntry } from './ledger.js';
import { count, instantMs } from './names.js';
import { nodeType } from './node-type.js';
import { SUBJECTS, subjectToken } from './subjects.js';

const instanceState = z.enum(['REQUESTED', 'ALLOCATED', 'RUNNING', 'DRAINING', 'TERMINATING', 'TERMINATED']);
export type InstanceState = z.infer<typeof instanceState>;

/** An instance's id is also the name of its node, and the idempotency token of its launch. */
const ofInstance = z.strictObject({ instance: z.string(), nodeType: z.string() });
const explained = ofInstance.extend({ reason: z.string() });

/** The `data` of every type of autoscaler event. Released types only ever gain optional fields. */
export const scalingEventData = {
  'instance.requested': explained
    .extend({ spec: nodeType })
    .describe('The autoscaler is about to ask the provider for a machine of this type.'),
  'instance.allocated': ofInstance
    .extend({ providerId: z.string() })
    .describe('The provider has the machine. It is booting.'),
  'instance.running': ofInstance.describe('The node has joined the cluster.'),
  'instance.draining': explained
    .extend({ cause: z.enum(['idle', 'notice', 'drained']), deadlineAtMs: instantMs.optional() })
    .describe(
      'The node is idle, or its provider gave notice for deadlineAtMs, or someone else drained it to be rid of it.',
    ),
  'instance.kept': explained.describe('The drain was refused or lifted, and the node carries on.'),
  'instance.terminating': explained.describe(
    'The node is retired or can no longer join. The autoscaler is about to ask the provider to end the machine.',
  ),
  'instance.terminated': ofInstance.describe('The provider has ended the machine.'),
  'instance.failed': explained
    .extend({
      step: z.enum(['launch', 'join', 'terminate']),
      /** When the step is tried again. Without it the instance is given up. */
      retryAtMs: instantMs.optional(),
      backoffUntilMs: instantMs.optional(),
    })
    .describe('A step failed. Nothing more of the type is requested before backoffUntilMs.'),
};

export type ScalingEventType = keyof typeof scalingEventData;
export type ScalingFact<T extends ScalingEventType = ScalingEventType> = {
  [K in T]: { type: K; data: z.infer<(typeof scalingEventData)[K]> };
}[T];
export type ScalingEvent = Omit<EventEnvelope, 'type'> & ScalingFact;

export function scalingSubject({ type, data }: ScalingFact): string {
  return `${SUBJECTS.scaling}.${type.slice(type.indexOf('.') + 1)}.${subjectToken(data.nodeType)}`;
}

const scalingDecision = explained.extend({ type: z.string(), time: eventEnvelope.shape.time });
export type ScalingDecision = z.infer<typeof scalingDecision>;

export const scaleStatus = z.strictObject({
  /** Of every instance that is not terminated. */
  costPerHour: z.number(),
  types: z.array(
    z.strictObject({
      name: z.string(),
      provider: z.string(),
      min: count,
      max: count,
      instances: count,
      costPerHour: z.number(),
      /** Why none is being launched, if the type is backed off or its provider is not configured. */
      problem: z.string().optional(),
    }),
  ),
  /** The oldest ones; `types` counts all. */
  instances: z.array(
    ofInstance.extend({
      state: instanceState,
      providerId: z.string().optional(),
      pricePerHour: z.number(),
      requestedAtMs: instantMs,
      /** Until then its node has the only copy of some results, so it is not idle. */
      keepsResultsUntilMs: instantMs.optional(),
    }),
  ),
  /** Absent while there is no node type: the autoscaler then does not look at the queue. */
  demand: z
    .strictObject({
      /** Tasks and bundles that have no node. */
      waiting: count,
      /** Those of them that a limit holds back, as far as the latest plan has looked. */
      overLimit: count.optional(),
      /** The first jobs and groups in the queue, and what is being done for each. */
      work: z.array(
        z.strictObject({
          kind: z.enum(['job', 'group']),
          name: z.string(),
          waiting: count,
          note: z.string(),
        }),
      ),
    })
    .optional(),
  /** Oldest first. */
  decisions: z.array(scalingDecision),
});
export type ScaleStatus = z.infer<typeof scaleStatus>;

export const scaleEventsInput = z.strictObject({ after: count.default(0) });
export const scaleEventsPage = z.strictObject({ entries: z.array(ledgerEntry), head: cursor });
