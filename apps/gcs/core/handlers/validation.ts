import {
  fileKeys,
  type DemandRequest,
  type DeviceClaim,
  type JobRequest,
  type StoredParameters,
} from '#contracts';
import { reject, type Cluster } from '#domain/cluster';
import { selectorProblems } from '#domain/devices/allocator';
import { projectFor, requireAdministrator, sees, type Caller } from '../access/caller.js';
import type { Call } from '../call.js';
import type { StoredIndex } from '../ports.js';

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

type StoredFiles = Pick<StoredIndex, 'hasFile' | 'parameters'>;

const askedFiles = new WeakMap<Call, StoredFiles>();

function askedOnce<T>(ask: (key: string) => T): (key: string) => T {
  const answers = new Map<string, T>();
  return (key) => answers.get(key) ?? (answers.set(key, ask(key)).get(key) as T);
}

/** The many jobs of one `apply` mostly name the same few files. */
function filesOf(call: Call): StoredFiles {
  const { stored } = call.term.ports;
  const files = askedFiles.get(call) ?? {
    hasFile: askedOnce((key) => stored.hasFile(key)),
    parameters: askedOnce((digest) => stored.parameters(digest)),
  };
  askedFiles.set(call, files);
  return files;
}

export async function checkJob(call: Call, { spec }: JobRequest, prefix = ''): Promise<void> {
  const { caller } = call;
  checkDemands(caller, [spec.demand], prefix);
  const stored = filesOf(call);
  if (spec.workdir && !(await stored.hasFile(fileKeys.workdir(spec.workdir))))
    reject('unknown-workdir', `${prefix}workdir: no folder with this digest was uploaded`);
  if (spec.environment && !(await stored.hasFile(fileKeys.environment(caller.actor, spec.environment))))
    reject('unknown-environment', `${prefix}environment: ${caller.actor} has stored none with this digest`);
  if (spec.parameters) await checkParameters(stored, spec.parameters, prefix);
}

async function checkParameters(stored: StoredFiles, named: StoredParameters, prefix: string): Promise<void> {
  const table = await stored.parameters(named.digest);
  if (!table) reject('unknown-parameters', `${prefix}parameters: the cluster has no table with this digest`);
  if (table.rows !== named.rows)
    reject('invalid', `${prefix}parameters.rows: must be ${table.rows}, as in the table that was uploaded`);
  if (JSON.stringify(table.columns) !== JSON.stringify(named.columns))
    reject('invalid', `${prefix}parameters.columns: differ from those of the table that was uploaded`);
}

/** A job inside a group is in that group's project, unless it says otherwise. */
export function projectOfJob(caller: Caller, { groups }: Cluster, { project, spec }: JobRequest): string {
  const group = spec.group === undefined ? undefined : groups.get(spec.group);
  return projectFor(caller, project ?? (group && sees(caller, group) ? group.project : undefined));
}
