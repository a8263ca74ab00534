import { Histogram } from 'prom-client';
import type { Metrics } from '#service';
import type { FilterDurations, Scheduler } from './core/index.js';

const buckets = [0.0001, 0.001, 0.01, 0.1, 0.5, 1, 2.5, 5, 10, 15, 30, 60];

export function filterDurations({ registry }: Metrics): FilterDurations {
  const onNode = new Histogram({
    name: 'berth_scheduler_filter_node_seconds',
    help: "The search for a job's devices on one node.",
    labelNames: ['outcome'],
    buckets,
    registers: [registry],
  });
  const overall = new Histogram({
    name: 'berth_scheduler_filter_seconds',
    help: "The search for a job's devices, summed over the nodes of one try.",
    buckets,
    registers: [registry],
  });
  return {
    node: (durationMs, outcome) => onNode.observe({ outcome }, durationMs / 1000),
    overall: (durationMs) => overall.observe(durationMs / 1000),
  };
}

export function exportTotals(metrics: Metrics, scheduler: Scheduler): void {
  const { totals } = scheduler;
  metrics.counter('berth_scheduler_plans_total', 'Times that the planner ran.', () => totals.plans);
  metrics.counter('berth_scheduler_accepted_total', 'Proposals that gcs took.', () => totals.accepted);
  metrics.counters(
    'berth_scheduler_refused_total',
    'Proposals that gcs refused.',
    'reason',
    () => scheduler.refusals,
  );
  metrics.gauge(
    'berth_scheduler_searches',
    'Long device searches now running.',
    () => scheduler.searches.running,
  );
}
