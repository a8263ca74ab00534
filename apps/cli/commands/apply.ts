import type { Command } from 'commander';
import type { BerthClient, ObjectInput } from '#client';
import { counted, type Applied } from '#contracts';
import { connect } from '../connect.js';
import { exportEnvironment } from '../export-environment.js';
import { repeated } from '../flags.js';
import { examples } from '../help.js';
import type { LoadedObject } from '../manifests/load.js';
import { note, print, printJson } from '../output/print.js';
import { printTable } from '../output/table.js';
import { LISTED_JOBS } from '../pipelines/pipeline-watch.js';
import { interruption, waitForPipeline } from '../pipelines/wait-for-pipeline.js';
import { shipFolder } from '../workdir/ship.js';

interface ApplyFlags {
  file: string[];
  dryRun?: boolean;
  wait?: boolean;
  json?: boolean;
}

/** A job's `name` is its id. */
type Row = Applied & { jobName?: string };

/** Uploads what the jobs need, and fills in its digests. */
async function upload(client: BerthClient, loaded: LoadedObject[]): Promise<void> {
  const digests = new Map<string, string>();
  let environment: string | undefined;
  for (const { folder, exportEnv, table, value } of loaded) {
    if (table) value.parameters = await client.uploadParameters(table);
    if (exportEnv) value.environment = environment ??= await exportEnvironment(client);
    if (folder === undefined) continue;
    if (!digests.has(folder)) digests.set(folder, await shipFolder(client, folder));
    value.workdir = digests.get(folder);
  }
}

function printRows(rows: Row[]): Promise<void> {
  return printTable(rows, {
    KIND: ({ kind }) => kind,
    NAME: ({ name, jobName }) => (jobName === undefined ? name : `${name} (${jobName})`),
    RESULT: ({ action }) => action,
  });
}

async function apply(flags: ApplyFlags): Promise<void> {
  const { checkAsCluster, loadManifests, withOrigins } = await import('../manifests/load.js');
  const { jobsInOrder, likelySlips } = await import('../manifests/pipeline.js');
  const loaded = await loadManifests(flags.file);
  const order = jobsInOrder(loaded);
  const objects = loaded.map(({ value }) => value as ObjectInput);
  if (flags.dryRun) {
    await checkAsCluster(loaded);
    for (const { origin, reference, suggestion } of likelySlips(loaded))
      note(`${origin}: ${reference} is not in the file, so it must be an earlier job${suggestion}`);
    return flags.json ? printJson(objects) : print(`${counted(objects.length, 'object')} checked`);
  }

  const client = await connect();
  await upload(client, loaded);
  // Listening starts before the submission, so that no Ctrl-C leaves jobs behind that nobody knows of.
  const signal = flags.wait && order.length > 0 ? interruption() : undefined;
  const applied = await client.apply(objects).catch((error: unknown) => {
    throw withOrigins(error, loaded);
  });
  for (const notice of applied.notices ?? []) note(notice);
  const rows: Row[] = applied.objects;
  const jobs = order.map(({ place, spec: { name } }) => {
    const row = Object.assign(rows[place] as Row, { jobName: name });
    return { id: row.name, name };
  });
  if (!signal) return flags.json ? printJson(rows) : printRows(rows);

  if (!flags.json && rows.length <= LISTED_JOBS) await printRows(rows).then(() => print(''));
  else if (!flags.json) await print(`${counted(rows.length, 'object')} applied`);
  const ended = await waitForPipeline(client, jobs, { json: flags.json, signal });
  if (!flags.json) return;
  await printJson(
    rows.map((row) => {
      const job = row.kind === 'Job' ? ended.get(row.name) : undefined;
      return { ...row, state: job?.state, job };
    }),
  );
}

export function register(program: Command): void {
  program
    .command('apply')
    .summary('Apply jobs, groups, projects, node types and DRA objects from files')
    .description(
      'Apply the jobs, groups, projects, node types and Kubernetes DRA objects in YAML or JSON files. Either all are applied or none is. Jobs that name each other in "after" make a pipeline.',
    )
    .requiredOption('-f, --file <file>', 'a file, or - for standard input (repeatable)', repeated)
    .option('--dry-run', 'only check the files; needs no cluster')
    .option('--wait', 'follow the jobs until all have ended; exit 0 if each succeeded or was not needed')
    .option('--json', 'print a JSON array')
    .addHelpText(
      'after',
      examples(
        'berth apply -f jobs.yaml',
        'berth apply --wait -f pipeline.yaml && echo passed',
        "echo '{kind: Project, name: vision, weight: 2, limit: {gpu: 8}}' | berth apply -f -",
        'kubectl get resourceslices -o yaml | berth apply -f -',
      ),
    )
    .action(apply);
}
