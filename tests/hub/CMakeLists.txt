nybble_test(hub SOURCES hub_test.cpp mock_server.cpp USES hub)
