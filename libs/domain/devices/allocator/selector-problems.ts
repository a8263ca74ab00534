import type { DemandRequest, ManifestObject, NamedClaim } from '#contracts';
import { expressionProblem } from './cel/selector.js';

function problemsIn(path: string, selectors: { cel: { expression: string } }[] = []): string[] {
  return selectors.flatMap(({ cel }, at) => {
    const problem = expressionProblem(cel.expression);
    return problem === undefined ? [] : `${path}.selectors[${at}].cel.expression: ${problem}`;
  });
}

function claimProblems(path: string, { requests = [] }: NamedClaim['devices']): string[] {
  return requests.flatMap(({ exactly, firstAvailable = [] }, at) => [
    ...problemsIn(`${path}.requests[${at}].exactly`, exactly?.selectors),
    ...firstAvailable.flatMap(({ selectors }, rank) =>
      problemsIn(`${path}.requests[${at}].firstAvailable[${rank}]`, selectors),
    ),
  ]);
}

/** A bundle that is repeated by its `count` is checked once. */
function demandProblems(prefix: string, demands: readonly DemandRequest[]): string[] {
  return [...new Set(demands)].flatMap(({ claims = [] }) =>
    claims.flatMap((claim, at) =>
      typeof claim === 'string' ? [] : claimProblems(`${prefix}claims[${at}].devices`, claim.devices),
    ),
  );
}

/** A line, `field: cause`, for each selector that does not parse, is ill-typed or could cost too much. */
export function selectorProblems(object: NamedClaim | ManifestObject): string[] {
  if ('devices' in object) return claimProblems('devices', object.devices);
  switch (object.kind) {
    case 'Job':
      return demandProblems('', [object.job.spec.demand]);
    case 'Group':
      return demandProblems('bundles.', object.group.bundles);
    case 'DeviceClass':
      return problemsIn('spec', object.spec?.selectors);
    case 'ResourceClaim':
      return claimProblems('spec.devices', object.spec.devices);
    case 'ResourceClaimTemplate':
      return claimProblems('spec.spec.devices', object.spec.spec.devices);
    case 'NodeType':
    case 'Project':
    case 'ResourceSlice':
      return [];
  }
}
