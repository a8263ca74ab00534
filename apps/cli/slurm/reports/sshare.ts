import type { BerthClient, ShareRow, SharesReport } from '#client';
import type { Quota } from '#contracts';
import { clientFor, ownersNamed } from '../job-ids.js';
import { printLines, refuse } from '../messages.js';
import { Options, Syntax } from '../options/getopt.js';
import { checkClusters } from './job-filter.js';
import { formatListing, listedColumns, type Field } from './table.js';

// prettier-ignore
const SYNTAX = new Syntax('sshare [OPTIONS]', [
  'accounts|A=', 'all|a', 'clusters|M=', 'format|o=', 'noheader|n', 'parsable|p', 'parsable2|P', 'users|u=', 'Users|U',
]);

type Row = Pick<ShareRow, 'project' | 'owner' | 'depth' | 'weight'> &
  Partial<Pick<ShareRow, 'entitled' | 'recent'>>;

/** The largest part that it is of any of the cluster's resources. */
function partOf(amount: Quota = {}, capacity: Quota): string {
  const parts = (['cpuMillis', 'memoryBytes', 'gpuMillis'] as const).map(
    (kind) => (amount[kind] ?? 0) / (capacity[kind] || Infinity),
  );
  return Math.max(...parts).toFixed(6);
}

const fieldsOf = ({ capacity }: SharesReport, isIndented: boolean): Field<Row>[] => [
  {
    name: 'Account',
    width: -20,
    value: ({ project, depth }) => ' '.repeat(isIndented ? depth : 0) + project,
  },
  { name: 'User', value: ({ owner = '' }) => owner },
  { name: 'RawShares', value: ({ weight }) => weight },
  { name: 'NormShares', width: 11, value: ({ entitled }) => partOf(entitled, capacity) },
  { name: 'EffectvUsage', width: 13, value: ({ recent }) => partOf(recent, capacity) },
];

/** The cluster lists an owner only where it has had work, and tools ask where it may. */
async function rowsOf(client: BerthClient, options: Options, report: SharesReport): Promise<Row[]> {
  const { actor, projects } = await client.query('whoami', {});
  const listed = report.rows.filter(({ kind }) => kind === 'project' || kind === 'owner');
  const allowed = projects ?? [...new Set(['default', ...listed.flatMap(({ project }) => project ?? [])])];
  const unlisted = allowed.filter((project) => !listed.some((row) => row.project === project));
  const rows = [...listed, ...unlisted.map((project) => ({ project, depth: 0, weight: 1 }))].flatMap(
    (row: Row) => {
      const { project = '', owner, depth } = row;
      const isNew =
        !owner &&
        allowed.includes(project) &&
        !listed.some((other) => other.project === project && other.owner === actor);
      return isNew ? [row, { project, owner: actor, depth: depth + 1, weight: 1 }] : [row];
    },
  );
  const users = options.list('users');
  const owners = users ? await ownersNamed(client, users) : [actor];
  const accounts = options.list('accounts');
  return rows
    .filter(({ project = '' }) => accounts?.includes(project) ?? true)
    .filter(({ owner }) => (owner ? options.has('all') || owners.includes(owner) : !options.has('Users')));
}

export async function sshare(words: string[]): Promise<undefined> {
  const { given, rest } = SYNTAX.read(words);
  const options = new Options(given);
  if (rest.length > 0) refuse(`${JSON.stringify(rest[0])} is not an option`);
  checkClusters(options);
  const client = clientFor();
  const report = await client.shares({ owners: true });
  const fields = fieldsOf(report, !options.has('Users'));
  const columns = listedColumns(fields, options.list('format') ?? fields.map(({ name }) => name));
  await printLines(formatListing(columns, await rowsOf(client, options, report), options));
}
