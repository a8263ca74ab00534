import type { Command } from 'commander';
import type { Input } from '#contracts';
import { connect } from '../connect.js';
import { exportEnvironment } from '../export-environment.js';
import { repeated } from '../flags.js';
import { examples } from '../help.js';
import { counted } from '../output/format.js';
import { print, printJson } from '../output/print.js';
import { printTable } from '../output/table.js';
import { shipFolder } from '../workdir/ship.js';

async function apply(flags: { file: string[]; dryRun?: boolean; json?: boolean }): Promise<void> {
  const { checkAsCluster, loadManifests, withOrigins } = await import('../manifests/load.js');
  const loaded = await loadManifests(flags.file);
  const { jobsInOrder } = await import('../manifests/pipeline.js');
  jobsInOrder(loaded);
  const objects = loaded.map(({ value }) => value);
  if (flags.dryRun) {
    await checkAsCluster(loaded);
    return flags.json ? printJson(objects) : print(`${counted(objects.length, 'object')} checked`);
  }

  const client = await connect();
  const digests = new Map<string, string>();
  let environment: string | undefined;
  for (const { folder, exportEnv, value } of loaded) {
    if (exportEnv) value.environment = environment ??= await exportEnvironment(client);
    if (folder === undefined) continue;
    if (!digests.has(folder)) digests.set(folder, await shipFolder(client, folder));
    value.workdir = digests.get(folder);
  }
  const applied = await client.command('apply', { objects } as Input<'apply'>).catch((error: unknown) => {
    throw withOrigins(error, loaded);
  });
  if (flags.json) return printJson(applied.objects);
  await printTable(applied.objects, { KIND: (o) => o.kind, NAME: (o) => o.name, RESULT: (o) => o.action });
}

export function register(program: Command): void {
  program
    .command('apply')
    .summary('Apply jobs, groups, node types and DRA objects from files')
    .description(
      'Apply the jobs, groups, node types and Kubernetes DRA objects in YAML or JSON files: all, or none.',
    )
    .requiredOption('-f, --file <file>', 'a file, or - for standard input (repeatable)', repeated)
    .option('--dry-run', 'only check the files; needs no cluster')
    .option('--json', 'print a JSON array')
    .addHelpText(
      'after',
      examples('berth apply -f jobs.yaml', 'kubectl get resourceslices -o yaml | berth apply -f -'),
    )
    .action(apply);
}
