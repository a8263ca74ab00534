import { z } from 'zod';
import { deviceClass, resourceClaim, resourceClaimTemplate, resourceSlice } from './devices/index.js';
import { groupFields, groupRequestOf } from './group.js';
import { jobFields, jobRequestOf } from './job.js';
import { nodeTypeFields, nodeTypeOf } from './node-type.js';

/** One object of a file given to `berth apply`. */
export const manifestObject = z.discriminatedUnion('kind', [
  jobFields
    .extend({ kind: z.literal('Job') })
    .transform((job, context) => ({ kind: job.kind, job: jobRequestOf(job, context) })),
  groupFields
    .extend({ kind: z.literal('Group') })
    .transform((group, context) => ({ kind: group.kind, group: groupRequestOf(group, context) })),
  nodeTypeFields
    .extend({ kind: z.literal('NodeType') })
    .transform((type, context) => ({ kind: type.kind, type: nodeTypeOf(type, context) })),
  deviceClass,
  resourceSlice,
  resourceClaim,
  resourceClaimTemplate,
]);
export type ManifestObject = z.output<typeof manifestObject>;

/** The applied objects that stay until they are replaced or deleted. */
export const objectKind = z.enum([
  'NodeType',
  'DeviceClass',
  'ResourceSlice',
  'ResourceClaim',
  'ResourceClaimTemplate',
]);
