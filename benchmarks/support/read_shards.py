"""Plan and read a configuration's sources as a build does, without the later stages. Prints JSON."""

import json
import sys
from contextlib import closing

from lsa_pipeline.cache.spool import Spool
from lsa_pipeline.config import load_config
from lsa_pipeline.sources import plan_sources, read_shard

if __name__ == "__main__":
    config = load_config(sys.argv[1])
    with closing(Spool(config.get_cache_url())) as spool:
        plan = plan_sources(config.sources, shard_bytes=config.shard_size, spool_directory=spool.directory)
        print(json.dumps({"rows": sum(read_shard(shard).read_count for shard in plan.shards)}))
