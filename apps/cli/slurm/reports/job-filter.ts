// Which jobs the options of squeue, sacct and scancel choose.
import type { BerthClient } from '#client';
import { ownersNamed } from '../job-ids.js';
import type { Options } from '../options/getopt.js';
import { hostNames } from '../options/values.js';
import { CLUSTER_NAME, partitionsOfJob } from '../partitions.js';
import { nameOf } from './job-fields.js';
import type { JobRow } from './job-rows.js';
import { statesNamed } from './job-states.js';

export interface JobFilter {
  /** Where there is only one, for the cluster to filter by. */
  owner?: string;
  name?: string;
  states?: string[];
  passes(row: JobRow): boolean;
}

export function checkClusters(options: Options): void {
  const other = options.list('clusters')?.find((name) => name !== 'all' && name !== CLUSTER_NAME);
  if (other)
    options.refuse(
      'clusters',
      `there is only ${CLUSTER_NAME}, and not ${other}; "berth login" chooses a cluster`,
    );
}

/** The commands spell these options in the singular or in the plural. */
export async function filterOf(client: BerthClient, options: Options, onlyOwn = false): Promise<JobFilter> {
  const listOf = (...names: string[]): string[] | undefined =>
    names.map((name) => options.list(name)).find(Boolean);
  checkClusters(options);
  const users = listOf('user', 'uid');
  const isOwn = options.has('me') || (onlyOwn && !users);
  const owners = isOwn
    ? [(await client.query('whoami', {})).actor]
    : users && (await ownersNamed(client, users));
  const [names, projects, partitions] = [
    listOf('name', 'jobname'),
    listOf('account', 'accounts'),
    listOf('partition'),
  ];
  const typedStates = listOf('states', 'state');
  const states = typedStates && statesNamed(typedStates);
  const nodes = options.read('nodelist', hostNames);
  const allows = (list: string[] | undefined, value: string): boolean => !list || list.includes(value);
  const onlyOf = (list: string[] | undefined): string | undefined =>
    list?.length === 1 ? list[0] : undefined;
  return {
    owner: onlyOf(owners),
    name: onlyOf(names),
    states,
    passes: (row) =>
      allows(owners, row.job.owner) &&
      allows(projects, row.job.project) &&
      allows(states, row.state) &&
      (!names || names.includes(row.job.name ?? nameOf(row))) &&
      (!partitions || partitionsOfJob(row.job.demand?.selector).some((name) => partitions.includes(name))) &&
      (!nodes || row.nodes.some((node) => nodes.includes(node))),
  };
}
