import { Controller, Inject } from '@nestjs/common';
import { Advises } from '#bus';
import type { Checked, Result } from '#contracts';
import { LeaderDuties } from './leader-duties.js';

const LEADER = { whileLeading: true };

@Controller()
export class AdviceController {
  constructor(@Inject(LeaderDuties) private readonly duties: LeaderDuties) {}

  @Advises('autoscaler.explain', LEADER)
  explain(work: Checked<'autoscaler.explain'>): Promise<Result<'autoscaler.explain'>> {
    return this.duties.queries().explain(work);
  }

  @Advises('autoscaler.status', LEADER)
  status(): Promise<Result<'autoscaler.status'>> {
    return this.duties.queries().status();
  }

  @Advises('autoscaler.events', LEADER)
  events(page: Checked<'autoscaler.events'>): Promise<Result<'autoscaler.events'>> {
    return this.duties.queries().events(page);
  }
}
