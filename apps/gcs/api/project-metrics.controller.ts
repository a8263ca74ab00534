import { Controller, Get, Inject, Req, Res } from '@nestjs/common';
import type { FastifyReply, FastifyRequest } from 'fastify';
import { Gauge, Registry } from 'prom-client';
import { resultOf, type Reply, type Result, type ShareRow } from '#contracts';
import { bearerToken } from '#service';
import { RESOURCES } from '../cluster-metrics.js';
import { Gcs } from '../core/index.js';
import { Dispatcher } from './dispatcher.js';

/** Any name is a project, so nothing else would bound the number of series. */
const MAX_ROWS = 500;

const FIGURES = {
  held: 'What its tasks and bundles hold.',
  entitled: 'Its part, were the living nodes divided anew among all that runs and waits.',
  waiting: 'What its work needs that waits for room or for a limit.',
  guarantee: 'What it is guaranteed.',
  limit: 'The most that it may hold.',
} as const;

function registryOf(rows: ShareRow[]): Registry {
  const registry = new Registry();
  const labelNames = ['project', 'parent', 'resource'];
  for (const figure of Object.keys(FIGURES) as (keyof typeof FIGURES)[]) {
    const name = `berth_project_${figure}`;
    const gauge = new Gauge({ name, help: FIGURES[figure], labelNames, registers: [registry] });
    // A limit that is not set is not a limit of 0.
    const unset = figure === 'guarantee' || figure === 'limit' ? undefined : 0;
    for (const { project = '(other projects)', parent = '', ...row } of rows)
      for (const [resource, field, unit] of RESOURCES) {
        const amount = row[figure]?.[field] ?? unset;
        if (amount !== undefined) gauge.set({ project, parent, resource }, amount / unit);
      }
  }
  return registry;
}

/** `berth shares` as metrics. They name projects, so they need a token, and show only what that token may see. */
@Controller()
export class ProjectMetricsController {
  constructor(
    @Inject(Gcs) private readonly core: Gcs,
    @Inject(Dispatcher) private readonly dispatcher: Dispatcher,
  ) {}

  @Get('metrics/projects')
  async scrape(@Req() request: FastifyRequest, @Res() response: FastifyReply): Promise<void> {
    const token = bearerToken(request.raw);
    // A standby that passed the request on would have every project counted twice.
    const rows = this.core.leading ? await this.rowsFor(token) : [];
    await response.type(Registry.PROMETHEUS_CONTENT_TYPE).send(await registryOf(rows).metrics());
  }

  private async rowsFor(token: string): Promise<ShareRow[]> {
    const reply = await this.dispatcher.handle('shares', { token, input: { limit: MAX_ROWS } });
    return resultOf(reply as Reply<Result<'shares'>>).rows.filter(({ kind }) => kind !== 'own');
  }
}
