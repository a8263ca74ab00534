import { Controller, Inject } from '@nestjs/common';
import { OnRequest } from '#bus';
import { advice, subjectOf, type Checked, type Result } from '#contracts';
import { Gateway } from './core/index.js';

@Controller()
export class MeasureController {
  constructor(@Inject(Gateway) private readonly core: Gateway) {}

  /** Every gateway hears it, and only the one that it names answers. */
  @OnRequest([subjectOf('gateway.measure')], { body: advice['gateway.measure'].input })
  measure(input: Checked<'gateway.measure'>): Promise<Result<'gateway.measure'> | undefined> {
    return this.core.measure(input);
  }
}
