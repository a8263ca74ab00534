import type { Command } from 'commander';
import type { ScaleStatus } from '#contracts';
import { connect } from '../connect.js';
import { examples } from '../help.js';
import { print, printJson } from '../output/print.js';
import { printTable, type Columns } from '../output/table.js';

const SHOWN_DECISIONS = 15;

const price = (amount: number): string => String(Number(amount.toFixed(4)));

async function section<T>(title: string, rows: readonly T[], columns: Columns<T>): Promise<void> {
  if (rows.length === 0) return;
  await print(`\n${title}`);
  await printTable(rows, columns);
}

async function show({ costPerHour, types, instances, demand, decisions }: ScaleStatus): Promise<void> {
  const total = types.reduce((sum, type) => sum + type.instances, 0);
  await print(`Instances: ${total}\nCost an hour: ${price(costPerHour)}`);
  await print(
    demand
      ? `Waiting tasks and bundles: ${demand.waiting}${demand.overLimit ? `, of which limits hold back ${demand.overLimit}` : ''}`
      : 'No node type is applied. Add one with "berth apply -f FILE".',
  );
  await section('Node types', types, {
    TYPE: (type) => type.name,
    PROVIDER: (type) => type.provider,
    INSTANCES: (type) => type.instances,
    MIN: (type) => type.min,
    MAX: (type) => type.max,
    'COST/H': (type) => price(type.costPerHour),
    PROBLEM: (type) => type.problem,
  });
  await section(
    instances.length < total ? `The oldest ${instances.length} instances` : 'Instances',
    instances,
    {
      INSTANCE: (instance) => instance.instance,
      TYPE: (instance) => instance.nodeType,
      STATE: (instance) => instance.state,
      'PROVIDER ID': (instance) => instance.providerId,
      REQUESTED: (instance) => new Date(instance.requestedAtMs).toISOString(),
      'KEEPS RESULTS UNTIL': ({ keepsResultsUntilMs: untilMs }) => untilMs && new Date(untilMs).toISOString(),
    },
  );
  await section('Demand', demand?.work ?? [], {
    WORK: (work) => `${work.kind} ${work.name}`,
    WAITING: (work) => work.waiting,
    PLAN: (work) => work.note,
  });
  await section('Recent decisions', decisions.slice(-SHOWN_DECISIONS), {
    TIME: (decision) => decision.time,
    INSTANCE: (decision) => decision.instance,
    DECISION: (decision) => decision.type.replace('instance.', ''),
    REASON: (decision) => decision.reason,
  });
}

export function register(program: Command): void {
  program
    .command('scale')
    .description('Look at the autoscaler')
    .command('status')
    .description('Show instances, waiting demand, recent decisions and the cost an hour')
    .option('--json', 'print JSON')
    .addHelpText('after', examples('berth scale status'))
    .action(async (flags: { json?: boolean }) => {
      const status = await (await connect()).query('scale.status', {});
      await (flags.json ? printJson(status) : show(status));
    });
}
