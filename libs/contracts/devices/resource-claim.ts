import { z } from 'zod';
import { projectName } from '../names.js';
import { deviceRequest } from './device-request.js';
import { envelope, opaqueConfig, withoutStatus } from './envelope.js';
import { dnsName, fullAttributeName, requestReference } from './names.js';
import { complain, exactlyOne, unique } from './rules.js';

/** The most devices that one claim can be given. */
export const MAX_DEVICES_PER_CLAIM = 32;

const references = z.array(requestReference).max(32).optional();

const constraint = z
  .strictObject({
    requests: references,
    matchAttribute: fullAttributeName.optional(),
    distinctAttribute: fullAttributeName.optional(),
  })
  .superRefine(exactlyOne('matchAttribute', 'distinctAttribute'));

export const deviceClaim = z
  .strictObject({
    requests: z.array(deviceRequest).max(32).superRefine(unique('name')).optional(),
    constraints: z.array(constraint).max(32).optional(),
    config: z
      .array(z.strictObject({ requests: references, opaque: opaqueConfig }))
      .max(32)
      .optional(),
  })
  .superRefine((claim, context) => {
    const known = (claim.requests ?? []).flatMap(({ name, firstAvailable = [] }) => [
      name,
      ...firstAvailable.map((subrequest) => `${name}/${subrequest.name}`),
    ]);
    for (const list of ['constraints', 'config'] as const)
      for (const [index, { requests = [] }] of (claim[list] ?? []).entries())
        for (const [at, name] of requests.entries()) {
          const path = [list, index, 'requests', at];
          if (!known.includes(name)) complain(context, path, `the claim has no request named ${name}`);
          else if (requests.indexOf(name) < at) complain(context, path, `${name} appears twice`);
        }
  });
export type DeviceClaim = z.infer<typeof deviceClaim>;

export const namedClaim = z.strictObject({ name: dnsName, devices: deviceClaim });
export type NamedClaim = z.infer<typeof namedClaim>;

/** A claim's namespace is the project that it belongs to. */
const namespaced = { ...envelope, metadata: envelope.metadata.extend({ namespace: projectName.optional() }) };

const claimSpec = z.strictObject({ devices: deviceClaim.prefault({}) });

export const resourceClaim = z
  .strictObject({ ...namespaced, kind: z.literal('ResourceClaim'), spec: claimSpec })
  .overwrite(withoutStatus);

export const resourceClaimTemplate = z
  .strictObject({
    ...namespaced,
    kind: z.literal('ResourceClaimTemplate'),
    spec: z.strictObject({ metadata: z.object({}).optional(), spec: claimSpec }),
  })
  .overwrite(withoutStatus);
