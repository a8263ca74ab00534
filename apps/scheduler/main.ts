import { runService } from '#service';
import { Scheduler } from './core/index.js';
import { exportTotals, filterDurations } from './metrics.js';
import { SchedulerController } from './scheduler.controller.js';
import { SearchThreads } from './search/search-threads.js';
import { schedulerSettings } from './settings.js';

await runService('scheduler', schedulerSettings, ({ settings, host, gcs, follow, metrics }) => {
  const threads = new SearchThreads(host);
  const scheduler = new Scheduler({
    host,
    gcs,
    follow,
    settings: {
      holdAfterMs: settings.BERTH_HOLD_AFTER,
      filterTimeoutMs:
        settings.BERTH_FEATURE_GATES?.FilterTimeout === false ? 0 : settings.BERTH_FILTER_TIMEOUT,
    },
    search: (problem) => threads.search(problem),
    durations: filterDurations(metrics),
  });
  exportTotals(metrics, scheduler);
  return {
    controllers: [SchedulerController],
    providers: [{ provide: Scheduler, useValue: scheduler }],
    start: () => scheduler.start(),
    ready: () => scheduler.ready,
    stop: () => scheduler.stop(),
  };
});
