import { z } from 'zod';
import { counters, deviceSpec } from './device-spec.js';
import { envelope, withoutStatus } from './envelope.js';
import { dnsLabel, driverName, poolName } from './names.js';
import { nodeSelection } from './node-selection.js';
import { complain, exactlyOne, unique } from './rules.js';

const sliceSpec = z.strictObject({
  driver: driverName,
  pool: z.strictObject({
    name: poolName,
    generation: z.int().min(0).default(0),
    resourceSliceCount: z.int().min(1),
  }),
  ...nodeSelection.shape,
  perDeviceNodeSelection: z.literal(true).optional(),
  devices: z.array(deviceSpec).max(128).superRefine(unique('name')).optional(),
  sharedCounters: z
    .array(z.strictObject({ name: dnsLabel, counters }))
    .max(32)
    .superRefine(unique('name'))
    .optional(),
});
type SliceSpec = z.infer<typeof sliceSpec>;

function checkDeviceSelection(spec: SliceSpec, context: z.RefinementCtx): void {
  for (const [index, { nodeName, nodeSelector, allNodes }] of (spec.devices ?? []).entries()) {
    const set = [nodeName, nodeSelector, allNodes].filter(Boolean).length;
    if (spec.perDeviceNodeSelection && set !== 1)
      complain(context, ['devices', index], 'set exactly one of nodeName, nodeSelector, allNodes');
    if (!spec.perDeviceNodeSelection && set > 0)
      complain(context, ['devices', index], 'a device selects nodes only with perDeviceNodeSelection: true');
  }
}

/** Counter sets may lie in another slice of the pool, so only a pool of one slice can be judged here. */
function checkCounterReferences(spec: SliceSpec, context: z.RefinementCtx): void {
  for (const [index, device] of (spec.devices ?? []).entries())
    for (const [at, { counterSet, counters }] of (device.consumesCounters ?? []).entries()) {
      const path = ['devices', index, 'consumesCounters', at];
      const set = spec.sharedCounters?.find(({ name }) => name === counterSet);
      if (!set && spec.pool.resourceSliceCount === 1)
        complain(context, [...path, 'counterSet'], `the pool has no counter set named ${counterSet}`);
      for (const name of Object.keys(counters))
        if (set && !Object.hasOwn(set.counters, name))
          complain(context, [...path, 'counters', name], `${counterSet} has no counter named ${name}`);
    }
}

export const resourceSlice = z
  .strictObject({
    ...envelope,
    kind: z.literal('ResourceSlice'),
    spec: sliceSpec
      .superRefine(exactlyOne('nodeName', 'nodeSelector', 'allNodes', 'perDeviceNodeSelection'))
      .superRefine(checkDeviceSelection)
      .superRefine(checkCounterReferences),
  })
  .overwrite(withoutStatus);
export type ResourceSlice = z.infer<typeof resourceSlice>;
