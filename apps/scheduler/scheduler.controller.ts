import { Controller, Inject } from '@nestjs/common';
import { Advises, OnStream } from '#bus';
import type { Checked, Input, LineReport, NodeView, Result, WaitExplanation } from '#contracts';
import { Scheduler } from './core/index.js';

@Controller()
export class SchedulerController {
  constructor(@Inject(Scheduler) private readonly scheduler: Scheduler) {}

  @OnStream('views')
  views(views: NodeView[]): void {
    for (const view of views) this.scheduler.view(view);
  }

  @Advises('scheduler.explain')
  explain(work: Input<'scheduler.explain'>): Promise<WaitExplanation> {
    return this.scheduler.explain(work);
  }

  @Advises('scheduler.line')
  line(question: Checked<'scheduler.line'>): Promise<LineReport> {
    return this.scheduler.line(question);
  }

  @Advises('scheduler.reasons')
  async reasons({ jobs, position }: Input<'scheduler.reasons'>): Promise<Result<'scheduler.reasons'>> {
    return { reasons: await this.scheduler.waitReasons(jobs, position) };
  }
}
