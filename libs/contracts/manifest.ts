import { z } from 'zod';
import { deviceClass, resourceClaim, resourceClaimTemplate, resourceSlice } from './devices/index.js';
import { groupFields, groupRequestOf } from './group.js';
import { jobFields, jobRequestOf } from './job.js';
import { nodeTypeFields, nodeTypeOf } from './node-type.js';
import { projectFields, projectOf } from './project.js';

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
  projectFields
    .extend({ kind: z.literal('Project') })
    .transform(({ kind, ...fields }, context) => ({ kind, project: projectOf(fields, context) })),
  deviceClass,
  resourceSlice,
  resourceClaim,
  resourceClaimTemplate,
]);
export type ManifestObject = z.output<typeof manifestObject>;

/** What no other object that is applied with it may also be. */
export function identityOf(object: ManifestObject, project: string): string | undefined {
  if (object.kind === 'Job') return undefined;
  if (object.kind === 'Group') return `Group ${object.group.name}`;
  if (object.kind === 'NodeType') return `NodeType ${object.type.name}`;
  if (object.kind === 'Project') return `Project ${object.project.name}`;
  return object.kind === 'ResourceClaim' || object.kind === 'ResourceClaimTemplate'
    ? `claim ${object.metadata.namespace ?? project}/${object.metadata.name}`
    : `${object.kind} ${object.metadata.name}`;
}

/** The applied objects that stay until they are replaced or deleted. */
export const objectKind = z.enum([
  'NodeType',
  'Project',
  'DeviceClass',
  'ResourceSlice',
  'ResourceClaim',
  'ResourceClaimTemplate',
]);
