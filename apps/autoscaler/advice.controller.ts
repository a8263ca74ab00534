import { Controller, Inject } from '@nestjs/common';
import { Advises } from '#bus';
import type { Checked, Result } from '#contracts';
import type { Advisor } from './core/index.js';

/** Gives the advisor of the term that is running. */
export const CURRENT_ADVISOR = Symbol('advisor');

const LEADER = { whileLeading: true };

@Controller()
export class AdviceController {
  constructor(@Inject(CURRENT_ADVISOR) private readonly advisor: () => Advisor) {}

  @Advises('autoscaler.explain', LEADER)
  explain(work: Checked<'autoscaler.explain'>): Promise<Result<'autoscaler.explain'>> {
    return this.advisor().explain(work);
  }

  @Advises('autoscaler.status', LEADER)
  status(): Promise<Result<'autoscaler.status'>> {
    return this.advisor().status();
  }

  @Advises('autoscaler.events', LEADER)
  events(page: Checked<'autoscaler.events'>): Promise<Result<'autoscaler.events'>> {
    return this.advisor().events(page);
  }
}
