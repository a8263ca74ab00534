import { fileKeys, type DemandRequest, type DeviceClaim, type JobRequest } from '#contracts';
import { reject, type Cluster } from '#domain/cluster';
import { selectorProblems } from '#domain/devices/allocator';
import { projectFor, requireAdministrator, sees, type Caller } from '../access/caller.js';
import type { Call } from '../call.js';

// What is checked of a submission before it takes a turn at the state.

const SHOWN_PROBLEMS = 5;

export function checkSelectors(object: Parameters<typeof selectorProblems>[0], prefix: string): void {
  const problems = selectorProblems(object).slice(0, SHOWN_PROBLEMS);
  if (problems.length > 0) reject('invalid', problems.map((problem) => prefix + problem).join('\n'));
}

export function checkAdminAccess(caller: Caller, claim: DeviceClaim, prefix: string): void {
  if (claim.requests?.some(({ exactly }) => exactly?.adminAccess))
    requireAdministrator(caller, `${prefix}adminAccess:`);
}

export function checkDemands(
  caller: Caller,
  demands: readonly Pick<DemandRequest, 'claims'>[],
  prefix = '',
): void {
  for (const { claims = [] } of new Set(demands)) {
    for (const [index, claim] of claims.entries()) {
      if (typeof claim === 'string') continue;
      checkAdminAccess(caller, claim.devices, `${prefix}claims[${index}].`);
      checkSelectors(claim, `${prefix}claims[${index}].`);
    }
  }
}

export async function checkJob({ caller, term }: Call, { spec }: JobRequest, prefix = ''): Promise<void> {
  checkDemands(caller, [spec.demand], prefix);
  const { stored } = term.ports;
  if (spec.workdir && !(await stored.hasFile(fileKeys.workdir(spec.workdir))))
    reject('unknown-workdir', `${prefix}workdir: no folder with this digest was uploaded`);
  if (spec.environment && !(await stored.hasFile(fileKeys.environment(caller.actor, spec.environment))))
    reject('unknown-environment', `${prefix}environment: ${caller.actor} has stored none with this digest`);
}

/** A job inside a group is in that group's project, unless it says otherwise. */
export function projectOfJob(caller: Caller, { groups }: Cluster, { project, spec }: JobRequest): string {
  const group = spec.group === undefined ? undefined : groups.get(spec.group);
  return projectFor(caller, project ?? (group && sees(caller, group) ? group.project : undefined));
}
