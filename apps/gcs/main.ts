import { runService } from '#service';
import { GcsModule } from './gcs.module.js';
import { gcsSettings } from './settings.js';

await runService('gcs', gcsSettings, GcsModule, async (app, options) =>
  (await app.init()).get(GcsModule).listen(options),
);
