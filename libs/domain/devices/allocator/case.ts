import { z } from 'zod';
import {
  BerthError,
  deviceClass,
  didYouMean,
  type NamedClaim,
  parse,
  resourceClaim,
  resourceClaimTemplate,
  resourceSlice,
} from '#contracts';
import { DeviceState } from '../device-state.js';
import { type DeviceProblem, deviceProblem } from './problem.js';
import { selectorProblems } from './selector-problems.js';

const name = z.string().min(1).max(253);
const objects = z.array(z.unknown());

const caseFields = z.looseObject({
  name,
  node: name,
  classes: objects.nullish(),
  slices: objects.nullish(),
  allocated: z.array(z.object({ driver: name, pool: name, device: name })).nullish(),
  claims: objects,
});

/** One node, and claims to allocate on it. Other fields are notes, unless they look like a misspelling. */
export const deviceCase = caseFields.superRefine((fields, context) => {
  for (const key of Object.keys(fields).filter((it) => !Object.hasOwn(caseFields.shape, it))) {
    const hint = didYouMean(
      key,
      Object.keys(caseFields.shape).filter((it) => !Object.hasOwn(fields, it)),
    );
    if (hint) context.addIssue({ code: 'custom', path: [key], message: `unknown field${hint}` });
  }
});
export type DeviceCase = z.infer<typeof deviceCase>;

const caseObjects = z.object({
  classes: z.array(deviceClass),
  slices: z.array(resourceSlice),
  claims: z.array(z.discriminatedUnion('kind', [resourceClaim, resourceClaimTemplate])),
});

/** Throws an `invalid` error for an object that submission would refuse. */
export function problemOfCase(input: DeviceCase): DeviceProblem {
  const { classes, slices, claims } = parse(caseObjects, {
    classes: input.classes ?? [],
    slices: input.slices ?? [],
    claims: input.claims,
  });
  for (const [field, list] of Object.entries({ classes, claims })) {
    const names = new Set<string>();
    for (const [at, object] of list.entries()) {
      const { name } = object.metadata;
      const [problem] = names.has(name) ? [`metadata.name: ${name} appears twice`] : selectorProblems(object);
      if (problem) throw new BerthError('invalid', `${field}[${at}].${problem}`);
      names.add(name);
    }
  }
  const state = new DeviceState();
  state.publish('case', slices, 1);
  state.take((input.allocated ?? []).map((held) => ({ claim: 'other', request: 'other', ...held })));
  const named = claims.map(({ metadata, spec }): NamedClaim => ({
    name: metadata.name,
    devices: ('spec' in spec ? spec.spec : spec).devices,
  }));
  const byName = new Map(classes.map((it) => [it.metadata.name, it]));
  return deviceProblem(state, byName, { name: input.node, labels: {} }, { claims: named });
}
