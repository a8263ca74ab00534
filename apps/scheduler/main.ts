import { runService } from '#service';
import { SchedulerModule } from './scheduler.module.js';
import { schedulerSettings } from './settings.js';

await runService('scheduler', schedulerSettings, SchedulerModule);
